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
constexpr size_t kBytesOfFinding = 800;  // Beside its texts.

std::string headline_of(Value result) {
  for (const Value first : result.items()) {
    if (first.is_text()) return brief(first.text());  // Salt lists the errors of rendering.
  }
  const std::string line = brief(result.is_text() ? text_of(result) : to_json(result));
  return line.empty() ? "(empty)" : line;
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

// Diffs can hold secrets that no pattern finds, and so can other changes.
Html changes_of(const Source& source, const NotableState& state, const ResultGroup& group) {
  if (!source.diffs || !source.shows(group.minions.front())) return excerpt(state.comment);
  const Value changes = Value::trusted(state.changes);
  const Html text = !state.diff.empty()  ? diff_excerpt(state.diff)
                    : changes.size() > 0 ? excerpt(outline_of(changes))
                                         : Html();
  return text.empty() ? excerpt(state.comment) : from_first(group, text);
}

}  // namespace

bool Findings::Order::operator()(const Finding* one, const Finding* other) const {
  const auto rank = [](const Finding* each) {
    return std::tuple(each->tone == "idle", each->by_requisite, SIZE_MAX - each->count,
                      std::string_view(each->title), each->key);
  };
  return rank(one) < rank(other);
}

void Findings::add(const Source& source, const Finding& like, const Html& text,
                   std::span<const std::string> minions) {
  std::unique_ptr<Finding>& finding = by_key_[like.key];
  if (finding) {
    sorted_.erase(finding.get());
    finding->state_names.insert(like.state_names.begin(), like.state_names.end());
  } else {
    finding = std::make_unique<Finding>(like);
    bytes_ += kBytesOfFinding + 2 * text.size();
  }
  finding->add(source, text, minions);
  sorted_.insert(finding.get());
}

Html Findings::list(const Source& source, std::string_view noun, std::string_view subject,
                    size_t minions) const {
  auto next = sorted_.begin();
  size_t at = 0;
  const auto row = [&](size_t index) {
    for (; at < index; ++at) ++next;
    const Finding& each = **next;
    const bool open =
        index < kFindingsOpen && (each.tone == "failed" || sorted_.size() <= kFindingsOpen);
    return each.row(source, each.share_of(minions), open);
  };
  return paged(source, {sorted_.size(), row, noun, concat("summary ", subject)}, kFindingsServed);
}

Results::Results(const Source& source, const Status& status)
    : ignored_(status.ignored), has_steps_(!status.jobs.empty()) {
  std::vector<std::string> minions = status.conflicting;
  std::erase_if(minions, [&](const std::string& minion) { return !source.shows(minion); });
  if (minions.empty()) return;
  causes.add(source,
             {.tone = "failed", .title = "Sent returns that differ", .kind = "the earliest counts"},
             {}, minions);
}

void Results::add(const Source& source, const ResultGroup& group) {
  using enum ResultGroup::Outcome;
  if (group.outcome == kMissing) return;
  std::vector<std::string> minions = group.minions;
  std::erase_if(minions, [&](const std::string& minion) {
    return !source.shows(minion) || std::ranges::binary_search(ignored_, minion);
  });
  if (minions.empty()) return;
  if (group.states) add_states(source, group, minions);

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
  (failed ? causes : values)
      .add(source, {key, failed ? "failed" : "ok", title, kind},
           text == title || text == title + "\n" || text == concat("- ", title, "\n")
               ? Html()
               : excerpt(text),
           minions);
}

// A state with `names` counts a minion once, with all that its names said.
void Results::add_states(const Source& source, const ResultGroup& group,
                         std::span<const std::string> minions) {
  struct Said {
    Findings* list = nullptr;
    Finding finding;
    Html text;
  };
  std::map<uint64_t, Said> said;
  for (const NotableState& state : *group.states) {
    const bool is_step = state.function.starts_with("salt.") && has_steps_;
    if (is_step && !state.failed) continue;  // Its job tells.
    const std::string kind = in_step(state_kind(state.function, state.sls), group.step);
    const uint64_t key = hash(state.id, hash(kind, state.failed ? 2 : state.pending ? 1 : 0));
    auto& [list, finding, text] = said[key];
    if (list == nullptr) {
      list = state.failed ? &causes : &changes;
      finding = {key, state.pending ? "pending" : "changed", state.id, kind,
                 error_line(state.error_output, state.comment)};
      if (state.failed) {
        finding.key =
            gist_of(concat(state.error_output, "\n", state.comment), minions.front(), key);
        finding.tone = state.by_requisite || is_step ? "idle" : "failed";
        finding.by_requisite = state.by_requisite;
      }
    }
    finding.state_names.insert(state.name);
    if (text.size() > kBytesOfOneState) continue;
    const Html more = state.failed ? error_of(state, group) : changes_of(source, state, group);
    if (!text.markup().ends_with(more.markup())) text += more;
  }
  for (const auto& [key, each] : said) each.list->add(source, each.finding, each.text, minions);
}

}  // namespace jobcache::cli::console
