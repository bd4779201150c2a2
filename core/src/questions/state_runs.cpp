#include "questions/state_runs.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "fleet/current.hpp"
#include "questions/damage.hpp"
#include "salt/run_kind.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr size_t kJobsOfRunsInRead = 256;
constexpr size_t kRunsTimed = 5;
constexpr size_t kReturnsSearchedForTimings = 40;
constexpr size_t kMinionsTimedAtOnce = 500;

// The stored returns of these minions that may be state runs. A return that names no function may.
std::vector<Return> possible_runs(Storage& storage, const HistoryQuery& query, Gaps& gaps) {
  const Facts found = read_history(storage, query, gaps.damaged);
  gaps.partial = gaps.partial || found.partial;
  std::vector<Return> runs;
  for (const Fact& fact : found.facts) {
    Return run = return_of(fact);
    if (run.functions.empty() || std::ranges::any_of(run.functions, runs_states)) {
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

// Those that really ran, by what their jobs say.
std::vector<Return> real_runs(Storage& storage, std::span<Return> runs, Gaps& gaps) {
  std::vector<std::string> jids;
  for (const Return& run : runs) jids.push_back(run.jid);
  sort_distinct(jids);
  const std::vector<JobRecord> jobs = read_loads(storage, jids);
  std::vector<Return> real;
  for (Return& run : runs) {
    const JobRecord& record = jobs[std::ranges::lower_bound(jids, run.jid) - jids.begin()];
    gaps.partial |= record.partial || judge_again(storage, {&run, 1});
    gaps.damaged |= record.damaged;
    if (run.functions.empty()) run.functions = record.job.functions;
    place_within(record.asked, run);
    if (record.has_kills) {
      const JobRecord whole = std::move(read_for_verdict(storage, {&run.jid, 1}).front());
      run.succeeded &= !std::ranges::binary_search(whole.killed, run.minion);
    }
    if (really_ran(run) && !record.nocache && record.belongs_to.empty())
      real.push_back(std::move(run));
  }
  return real;
}

struct Timings {
  SlowState state;
  std::vector<float> durations;
};

void add_timings(const Return& run, std::map<StateId, Timings>& states) {
  for_each_state(Envelope(Value::trusted(run.payload)),
                 [&](std::string_view key, Value fields, StateResult result) {
                   const StateReport report{result, key, fields};
                   const std::optional<double> duration = report.milliseconds();
                   if (!duration || !report.ran() || report.failed_by_requisite()) return;
                   Timings& own = states[state_id_of(key, fields)];
                   std::vector<std::string>& minions = own.state.minions;
                   if (minions.empty()) own.state.example = ending_of(report, run);
                   if (minions.empty() || minions.back() != run.minion)
                     minions.push_back(run.minion);
                   own.durations.push_back(static_cast<float>(std::min(*duration, 1e15)));
                 });
}

}  // namespace

std::optional<Return> whole_run(Storage& storage, const std::string& jid, const std::string& minion,
                                Gaps& gaps) {
  if (std::max(jid.size(), minion.size()) > JOBCACHE_MAX_NAME) return std::nullopt;
  std::vector<std::string> keys = {"", minion};
  sort_distinct(keys);
  const Facts read = storage.read(
      {Space::kJobs, {&jid, 1}, kinds(Kind::kLoad, Kind::kReturn), kinds(Kind::kReturn), keys});
  gaps.partial = gaps.partial || read.partial;
  gaps.damaged = gaps.damaged || !read.damaged.empty();
  std::vector<JobRecord> jobs = assemble(read.facts, read.partial);
  if (jobs.empty() || jobs.front().returns.empty()) return std::nullopt;
  return std::move(jobs.front().returns.front());
}

StateEnding ending_of(const StateReport& state, const Return& run) {
  return {run.jid,
          run.time,
          state.id(),
          state.function(),
          state.name(),
          std::string(state.sls()),
          std::string(name_of(state.result)),
          state.comment(),
          std::string(state.fields["changes"].bytes())};
}

HistoryPage state_runs(Cache& cache, const std::string& minion, size_t limit,
                       const std::string& after) {
  Core& core = cache.core();
  HistoryPage page;
  if (minion.empty() || minion.size() > JOBCACHE_MAX_NAME) return page;
  CurrentRecords records(core, {minion});
  records.update();
  const std::optional<MinionRecord> record = records.record(minion);
  page.known = record.has_value();
  std::vector<Return> runs = possible_runs(core.storage, {.keys = {&minion, 1}}, page.gaps);
  for (const Return& run : record ? record->answers : std::vector<Return>()) {
    if (really_ran(run) && std::ranges::count(runs, run.jid, &Return::jid) == 0)
      runs.push_back(run);
  }
  for (Return& run : runs) run.succeeded &= !(record && was_stopped(*record, run));
  const Time now = core.now();
  std::ranges::sort(runs, [now](auto& one, auto& other) { return is_later(one, other, now); });

  std::span<Return> rest = runs;
  if (const auto last = std::ranges::find(rest, after, &Return::jid); !after.empty()) {
    rest = {last == rest.end() ? last : last + 1, rest.end()};
  }
  while (!rest.empty() && page.runs.size() <= limit) {
    const auto some = rest.first(std::min(rest.size(), kJobsOfRunsInRead));
    rest = rest.subspan(some.size());
    std::ranges::move(real_runs(core.storage, some, page.gaps), std::back_inserter(page.runs));
  }
  page.more = page.runs.size() > limit;
  if (page.more) page.runs.resize(limit);
  return page;
}

std::vector<StateEnding> notable_endings(Cache& cache, const Return& run, Gaps& gaps) {
  std::vector<StateEnding> endings;
  if (run.states.changed + run.states.failed == 0) return endings;
  const std::optional<Return> whole = whole_run(cache.core().storage, run.jid, run.minion, gaps);
  if (!whole) return endings;
  for (const StateReport& state : ResultParts(whole->payload).states) {
    if (state.result >= StateResult::kChanged) endings.push_back(ending_of(state, run));
  }
  return endings;
}

std::vector<SlowState> slowest_states(Cache& cache, const FleetView& view, Time since, Gaps& gaps) {
  Storage& storage = cache.core().storage;
  std::map<StateId, Timings> states;
  for (std::span rest = view.minions; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kMinionsTimedAtOnce));
    rest = rest.subspan(some.size());
    std::vector<std::string> names;
    for (const auto& minion : some) names.push_back(minion->name);
    std::vector<Return> recent =
        possible_runs(storage, {.keys = names, .limit = kReturnsSearchedForTimings}, gaps);
    std::map<std::string, std::vector<Return>> chosen;
    for (Return& run : real_runs(storage, recent, gaps)) {
      if (auto& own = chosen[run.minion]; own.size() < kRunsTimed) own.push_back(std::move(run));
    }
    for (const auto& minion : some) {
      std::vector<Return>& runs = chosen[minion->name];
      if (minion->highstate &&
          std::ranges::count(runs, minion->highstate->jid, &Return::jid) == 0) {
        runs.push_back(*minion->highstate);
      }
      for (const Return& run : runs) {
        if (run.time < since) continue;
        if (const auto whole = whole_run(storage, run.jid, run.minion, gaps))
          add_timings(*whole, states);
      }
    }
  }
  std::vector<SlowState> slowest;
  for (auto& [id, own] : states) {
    const auto middle = own.durations.begin() + (std::ssize(own.durations) - 1) / 2;
    std::ranges::nth_element(own.durations, middle);
    own.state.milliseconds = std::round(*middle * 1e3) / 1e3;
    own.state.runs = std::ssize(own.durations);
    slowest.push_back(std::move(own.state));
  }
  std::ranges::stable_sort(slowest, {}, [](const SlowState& state) {
    return std::pair(-state.milliseconds, std::string_view(state.example.id));
  });
  return slowest;
}

}  // namespace jobcache
