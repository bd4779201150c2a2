// The states that differ between two runs of a minion.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "core.hpp"
#include "fleet/record.hpp"
#include "questions/each_minion.hpp"
#include "questions/state_runs.hpp"

namespace jobcache {
namespace {

// The latest highstate and the last good one like it, the older first. Fewer if there are none.
std::vector<std::string> runs_to_compare(const HistoryPage& history) {
  const auto latest = std::ranges::find(history.runs, RunKind::kHighstate, &Return::kind);
  if (latest == history.runs.end()) return {};
  const auto good = std::find_if(latest + 1, history.runs.end(), [&](const Return& run) {
    return is_good_highstate(run) && !run.scope.narrowed &&
           run.scope.environment == latest->scope.environment;
  });
  if (good == history.runs.end()) return {latest->jid};
  return {good->jid, latest->jid};
}

bool equal_but_for_timings(Value one, Value other) {
  if (!one.is(Value::Type::kMap) || !other.is(Value::Type::kMap)) {
    return one.bytes() == other.bytes();
  }
  const auto telling = [](Value map) {
    std::map<std::string_view, Value> fields;
    for (const auto& [key, value] : map.entries()) {
      const std::string_view name = key.text();
      if (name != "pid" && name != "duration" && name != "start_time") fields[key.bytes()] = value;
    }
    return fields;
  };
  return std::ranges::equal(telling(one), telling(other), [](const auto& a, const auto& b) {
    return a.first == b.first && equal_but_for_timings(a.second, b.second);
  });
}

bool ended_alike(const StateReport& one, const StateReport& other) {
  if (one.result != other.result) return false;
  return one.result == StateResult::kOk ||
         (equal_but_for_timings(one.fields["changes"], other.fields["changes"]) &&
          (one.result != StateResult::kFailed || one.comment() == other.comment()));
}

std::vector<StateDifference> differences(const Return& older, const Return& newer) {
  using enum StateDifference::Kind;
  const ResultParts before(older.payload);
  const ResultParts after(newer.payload);
  std::map<std::string_view, const StateReport*> unmatched;
  for (const StateReport& state : before.states) unmatched[state.key] = &state;
  std::vector<StateDifference> found;
  for (const StateReport& state : after.states) {
    const auto same = unmatched.extract(state.key);
    if (same.empty()) {
      found.push_back({kAdded, std::nullopt, ending_of(state, newer)});
    } else if (!ended_alike(*same.mapped(), state)) {
      found.push_back({kEnded, ending_of(*same.mapped(), older), ending_of(state, newer)});
    }
  }
  const bool is_whole = !after.may_have_stopped() && !newer.scope.narrowed &&
                        newer.scope.environment == older.scope.environment &&
                        (newer.scope.top_file || !older.scope.top_file);
  for (const auto& entry : unmatched) {
    found.push_back({is_whole ? kRemoved : kNotRun, ending_of(*entry.second, older)});
  }
  return found;
}

}  // namespace

RunDifference diff(Cache& cache, const std::string& minion, std::vector<std::string> jids) {
  if (!jids.empty() && jids.size() != 2) {
    throw Error(Error::kInvalid, "give two jids, or none for the last good and the last highstate");
  }
  RunDifference found{.jids = std::move(jids)};
  const bool named = !found.jids.empty();
  if (!named) {
    const HistoryPage history = state_runs(cache, minion, SIZE_MAX);
    found = {.jids = runs_to_compare(history), .gaps = history.gaps};
    if (!history.known && !history.gaps.partial) {
      found.obstacle = unknown_minion_text(minion);
      return found;
    }
  }
  if (found.jids.size() < 2) {
    found.obstacle =
        in_quotes(minion) +
        " has no good highstate stored before its latest; name two jobs of `jobcache history`";
    return found;
  }
  Storage& storage = cache.core().storage;
  std::vector<Return> runs;
  for (const std::string& jid : found.jids) {
    std::optional<Return> run = whole_run(storage, jid, minion, found.gaps);
    const bool is_gone = !run && !read_job(storage, jid);
    if (is_gone && named) throw unknown_job(jid);
    if (!run || ResultParts(run->payload).states.empty()) {
      found.obstacle =
          is_gone ? concat("job ", in_quotes(jid), " has expired or was erased, with its states")
                  : concat("job ", in_quotes(jid), " has no list of states from ",
                           in_quotes(minion), "; see `jobcache show`");
      return found;
    }
    runs.push_back(std::move(*run));
  }
  found.states = differences(runs[0], runs[1]);
  return found;
}

}  // namespace jobcache
