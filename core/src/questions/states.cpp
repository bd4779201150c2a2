// A row for each state that fails, flaps, is pending or is slow, across the fleet.
#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "question.hpp"
#include "questions/past.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

constexpr int64_t kFewestFlaps = 3;
constexpr int64_t kMostHighstatesForFlaps = 10;
constexpr size_t kRunsTimed = 5;
constexpr int64_t kSlowestShown = 20;

struct FleetState {
  MapPacker row;  // What the state says of itself, in one run.
  std::string id;
  std::vector<std::string> minions;
  double weight = 0;  // The greatest comes first.

  // The oldest run of any streak, and the longest streak.
  Time since = INT64_MAX;
  std::string jid;
  int64_t runs = 0;

  std::vector<float> durations;

  void describe(const StateReport& state) {
    id = state.id();
    pack_state(row, state);
    row["comment"].text(state.comment());
  }
};

using FleetStates = std::map<StateId, FleetState>;

void visit_run(PastReader& reader, const Return& run,
               const std::function<void(StateId, const StateReport&)>& each) {
  const std::optional<Return> answer = reader.whole(run.jid, run.minion);
  if (!answer) return;
  for_each_state(Envelope(Value::trusted(answer->payload)),
                 [&](std::string_view key, Value fields, StateResult result) {
                   each(state_id_of(key, fields), {result, key, fields});
                 });
}

bool has_enough_for_flaps(Past& past) {
  const PastRun& run = past.runs.back();
  return (run.is_whole() && run.outcome.states.changed == 0) ||
         std::ranges::count_if(past.runs, &PastRun::is_whole) == kMostHighstatesForFlaps;
}

FleetStates states_that_ended(StateResult result, PastReader& reader, PastQuery query,
                              const Reply& reply) {
  query.dry_runs = result == StateResult::kPending;
  query.enough = [result](Past& past) {
    if (result == StateResult::kChanged) return has_enough_for_flaps(past);
    return past.runs.back().is_whole() && count_with(past.runs.back().outcome.states, result) == 0;
  };
  FleetStates states;
  int64_t unexplained = 0;
  reader.read(query, [&](Past& past) {
    std::set<const PastRun*> examples;
    for (const Streak& streak : reader.streaks(past, result)) {
      if (result == StateResult::kChanged && streak.runs < kFewestFlaps) continue;
      FleetState& state = states[streak.state];
      if (state.row.size() == 0) examples.insert(streak.newest);
      state.minions.push_back(past.minion);
      ++state.weight;
      state.runs = std::max(state.runs, streak.runs);
      const Return& first = streak.oldest->outcome;
      if (std::tie(first.time, first.jid) < std::tie(state.since, state.jid)) {
        std::tie(state.since, state.jid) = std::tie(first.time, first.jid);
      }
    }
    for (const PastRun* run : examples) {  // Newest first, as they lie.
      visit_run(reader, run->outcome, [&](StateId id, const StateReport& report) {
        const auto state = states.find(id);
        if (report.result == result && state != states.end() && state->second.row.size() == 0) {
          state->second.describe(report);
        }
      });
    }
    const PastRun* last = past.last_highstate();
    unexplained += last != nullptr && last->is_unexplained();
  });
  if (unexplained > 0 && result == StateResult::kFailed) {
    reply.note(concat("the last highstate failed without a list of states on ",
                      with_commas(unexplained),
                      " of the minions; see `jobcache minions --failed`"));
  }
  std::erase_if(states, [](const auto& entry) { return entry.second.row.size() == 0; });
  for (auto& [id, state] : states) {
    pack_time(state.row["since"], state.since);
    state.row["jid"].text(state.jid);
    state.row["runs"].integer(state.runs);
  }
  return states;
}

FleetStates states_with_durations(PastReader& reader, PastQuery query) {
  query.enough = [](Past& past) {
    return past.runs.size() >= kRunsTimed && past.last_highstate() != nullptr;
  };
  FleetStates states;
  reader.read(query, [&](Past& past) {
    const PastRun* highstate = past.last_highstate();
    for (size_t i = 0; i < past.runs.size(); ++i) {
      if (i >= kRunsTimed && &past.runs[i] != highstate) continue;
      visit_run(reader, past.runs[i].outcome, [&](StateId id, const StateReport& report) {
        const std::optional<double> duration = report.milliseconds();
        if (!duration) return;
        FleetState& state = states[id];
        if (state.row.size() == 0) state.describe(report);
        if (state.minions.empty() || state.minions.back() != past.minion) {
          state.minions.push_back(past.minion);
        }
        state.durations.push_back(static_cast<float>(std::min(*duration, 1e15)));
      });
    }
  });
  for (auto& [id, state] : states) {
    const auto middle = state.durations.begin() + (std::ssize(state.durations) - 1) / 2;
    std::ranges::nth_element(state.durations, middle);
    state.weight = std::round(*middle * 1e3) / 1e3;
    state.row["duration"].number(state.weight);
    state.row["runs"].integer(std::ssize(state.durations));
  }
  return states;
}

Exit answer_states(Cache& cache, const Request& request, const Reply& reply) {
  const bool slowest = request.flag("slowest");
  const bool failing = request.flag("failing");
  const bool pending = request.flag("pending");
  if (slowest + failing + pending + request.flag("flapping") != 1) {
    throw Error(Error::kInvalid, "give exactly one of failing, flapping, pending and slowest");
  }
  const StateResult result = failing   ? StateResult::kFailed
                             : pending ? StateResult::kPending
                                       : StateResult::kChanged;
  PastReader reader(cache.core(), reply);
  const PastQuery query{.minions = request.texts("minion"),
                        .since = request.time("since").value_or(0)};
  FleetStates states = slowest ? states_with_durations(reader, query)
                               : states_that_ended(result, reader, query, reply);

  std::vector<FleetState*> worst_first;
  for (auto& entry : states) worst_first.push_back(&entry.second);
  std::ranges::stable_sort(worst_first, [](const FleetState* one, const FleetState* other) {
    return std::tie(other->weight, one->since, one->id) <
           std::tie(one->weight, other->since, other->id);
  });
  const int64_t limit = request.count("limit").value_or(slowest ? kSlowestShown : 0);
  if (limit > 0 && limit < std::ssize(worst_first)) worst_first.resize(limit);
  for (FleetState* state : worst_first) {
    std::ranges::sort(state->minions);
    state->row["count"].integer(std::ssize(state->minions));
    state->row["minions"].texts(state->minions);
    reply.row(state->row.take());
  }
  return reader.exit_status();
}

const Registered<Question> kStatesQuestion(
    {.name = "states",
     .summary = "List the states that fail, flap, are pending or are slow, worst first",
     .examples = "jobcache states --failing\n"
                 "jobcache states --slowest --minion 'web*' --since 1d",
     .parameters = {{"failing", Parameter::kFlag, "", "Those that failed when they last ran"},
                    {"flapping", Parameter::kFlag, "",
                     "Those that changed in each of their last three runs"},
                    {"pending", Parameter::kFlag, "", "Those that a dry run would change"},
                    {"slowest", Parameter::kFlag, "", "By their median duration"},
                    {"minion", Parameter::kTexts, "GLOB", "Count only such minions"},
                    {"since", Parameter::kTime, "TIME", "Count only runs that ended at or after"},
                    {"limit", Parameter::kCount, "COUNT",
                     "At most this many (default: 20 of the slowest, else all)"}},
     .answer = answer_states,
     .command = "states",
     .runner_key = "states"});

}  // namespace
}  // namespace jobcache
