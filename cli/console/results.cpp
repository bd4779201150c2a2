#include "console/results.hpp"

#include <algorithm>
#include <map>

#include "base/gist.hpp"
#include "base/hash.hpp"
#include "base/json.hpp"
#include "console/parts.hpp"
#include "print/jobs.hpp"
#include "print/yaml.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kFindingsOpen = 3;
constexpr size_t kFindingsServed = 25;
constexpr size_t kBytesOfOneState = 8000;

std::string headline_of(Value result) {
  for (const Value first : result.items()) {
    if (first.is_text()) return brief(first.text());  // Salt lists the errors of rendering.
  }
  const std::string line = brief(result.is_text() ? text_of(result) : to_json(result));
  return line.empty() ? "(empty)" : line;
}

Finding& found(std::unordered_map<uint64_t, Finding>& all, const Finding& first) {
  return all.try_emplace(first.key, first).first->second;
}

std::string in_step(std::string_view kind, std::string_view step) {
  return concat(kind, kind.empty() || step.empty() ? "" : ", ", step.empty() ? "" : "step ", step);
}

// Of some texts, a group has only its first minion's.
Html from_first(const ResultGroup& group, const Html& text) {
  if (group.minions.size() == 1) return text;
  return html("<div class='first'><p class='dim'>On <span class='minion'>{}</span>:</p>{}</div>",
              brief(group.minions.front()), text);
}

Html error_of(const NotableState& state, const ResultGroup& group) {
  const Html output = excerpt(state.error_output);
  const bool same_on_all =
      gist_of(state.error_output, group.minions.front()) == hash(state.error_output);
  return html("{}{}", same_on_all ? output : from_first(group, output), excerpt(state.comment));
}

}  // namespace

Results::Results(const Source& source, const Status& status, std::string subject)
    : source_(source), status_(status), subject_(std::move(subject)) {
  std::vector<std::string> minions = status.conflicting;
  std::erase_if(minions, [&](const std::string& minion) { return !source.shows(minion); });
  if (minions.empty()) return;
  found(causes_,
        {.tone = "failed", .title = "Sent returns that differ", .kind = "the earliest counts"})
      .add(source, {}, minions);
}

void Results::add(const ResultGroup& group) {
  using enum ResultGroup::Outcome;
  std::vector<std::string> minions = group.minions;
  std::erase_if(minions, [&](const std::string& minion) {
    return !source_.shows(minion) || std::ranges::binary_search(status_.ignored, minion);
  });
  if (minions.empty() || group.outcome == kMissing) return;
  if (group.states) add_states(group, minions);

  const Value value = Value::trusted(group.value);
  const bool explained =
      group.outcome == kSucceeded ||
      (group.states && std::ranges::any_of(*group.states, &NotableState::failed));
  if (group.states && !value && explained) return;
  const bool damaged = !value && !group.states && group.outcome != kKilled &&
                       group.withheld == Withheld::kNo && group.left_out == 0;
  met_damage_ |= damaged;
  const std::string text = !value ? "" : value.is_text() ? text_of(value) : outline_of(value);
  const std::string title = value                      ? headline_of(value)
                            : group.outcome == kKilled ? "Killed"
                            : damaged                  ? "The return is damaged"
                            : group.states             ? "No state failed"
                            : group.left_out > 0       ? "(too large to show)"
                                                       : "(only the outcome is known)";
  const bool failed = group.outcome != kSucceeded || damaged;
  const std::string kind =
      in_step(failed && group.retcode != 0 ? concat("retcode ", group.retcode) : "", group.step);
  const uint64_t seed = hash(kind, hash(value ? "" : title, failed ? 1 : 0));
  const uint64_t key = failed ? gist_of(text, minions.front(), seed) : hash(text, seed);
  found(failed ? causes_ : values_, {key, failed ? "failed" : "ok", title, kind})
      .add(source_, text == title || text == title + "\n" ? Html() : excerpt(text), minions);
}

// A state with `names` counts a minion once, with all that its names said.
void Results::add_states(const ResultGroup& group, std::span<const std::string> minions) {
  std::map<uint64_t, std::pair<Finding*, Html>> said;
  for (const NotableState& state : *group.states) {
    const bool is_step = state.function.starts_with("salt.") && !status_.jobs.empty();
    if (is_step && !state.failed) continue;  // Its job tells.
    const std::string kind = in_step(state_kind(state.function, state.sls), group.step);
    const uint64_t key = hash(state.id, hash(kind, state.failed ? 2 : state.pending ? 1 : 0));
    auto& [finding, text] = said[key];
    if (finding == nullptr) {
      Finding first{key, state.pending ? "pending" : "changed", state.id, kind,
                    error_line(state.error_output, state.comment)};
      if (state.failed) {
        first.key = gist_of(concat(state.error_output, "\n", state.comment), minions.front(), key);
        first.tone = state.by_requisite || is_step ? "idle" : "failed";
      }
      finding = &found(state.failed ? causes_ : changes_, first);
    }
    finding->state_names.insert(state.name);
    if (text.size() > kBytesOfOneState) continue;
    text += state.failed ? error_of(state, group) : changes_of(state, group);
  }
  for (const auto& [key, each] : said) each.first->add(source_, each.second, minions);
}

// Diffs can hold secrets that no pattern finds, and so can other changes.
Html Results::changes_of(const NotableState& state, const ResultGroup& group) const {
  if (!source_.diffs || !source_.shows(group.minions.front())) return excerpt(state.comment);
  const Value changes = Value::trusted(state.changes);
  const Html text = !state.diff.empty()  ? diff_excerpt(state.diff)
                    : changes.size() > 0 ? excerpt(outline_of(changes))
                                         : Html();
  return text.empty() ? excerpt(state.comment) : from_first(group, text);
}

Html Results::list(const Findings& findings, std::string_view noun, size_t minions) const {
  std::vector<const Finding*> sorted;
  for (const auto& [key, finding] : findings) sorted.push_back(&finding);
  std::ranges::sort(sorted, {}, [](const Finding* each) {
    return std::tuple(each->tone == "idle", SIZE_MAX - each->count, std::string_view(each->title),
                      each->key);
  });
  const auto row = [&](size_t index) {
    const Finding& each = *sorted[index];
    const bool open =
        index < kFindingsOpen && (each.tone == "failed" || sorted.size() <= kFindingsOpen);
    return each.row(source_, each.share_of(minions), open);
  };
  return paged(source_, {sorted.size(), row, noun, "summary " + subject_}, kFindingsServed);
}

Html Results::causes(size_t minions) const {
  return section("causes", "Causes",
                 "What failed, on most minions first. Those in grey only follow from another.",
                 list(causes_, "cause", minions));
}

Html Results::changes(size_t minions) const {
  return section("changes", status_.pending.empty() ? "Changes" : "Changes and pending changes",
                 source_.diffs ? "Each state, on most minions first."
                               : "Each state, on most minions first. `--diffs` adds what changed.",
                 list(changes_, "state", minions));
}

Html Results::values(size_t minions) const {
  return section("results", "Results", "Minions that succeeded, by what they returned.",
                 list(values_, "result", minions));
}

}  // namespace jobcache::cli::console
