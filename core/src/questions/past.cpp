#include "questions/past.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "questions/damage.hpp"
#include "questions/filter.hpp"
#include "salt/run_kind.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

// A look at depth N reads a minion's newest N * kReturnsPerRun returns, and takes up to N runs.
constexpr size_t kReturnsPerRun = 6;
constexpr size_t kDeepening = 8;
constexpr size_t kReturnsInLook = 50'000;
constexpr size_t kLoadsInRead = 2000;

// A return that names no function may be of any.
bool may_run_states(const std::vector<std::string>& functions) {
  return functions.empty() || std::ranges::any_of(functions, runs_states);
}

PastRun past_run_of(const Fact& fact) {
  PastRun run{return_of(fact)};
  const Summary summary(fact);
  for (const Value mark : summary[kMarksField].items()) {
    run.marks.push_back(mark.unsigned_integer().value_or(0));
  }
  return run;
}

}  // namespace

bool PastRun::lists_states() const {
  const StateCounts& states = outcome.states;
  return outcome.withheld == Withheld::kNo &&
         states.ok + states.changed + states.failed + states.pending > 0;
}

PastRun* Past::last_highstate() {
  const auto found = std::ranges::find_if(runs, &PastRun::is_highstate);
  return found == runs.end() ? nullptr : &*found;
}

struct PastReader::Search {
  Past past;
  std::set<std::string> taken;  // Jids.
  std::vector<PastRun> chosen;  // These wait for their loads.
  bool done = false;
};

void PastReader::read(const PastQuery& query, const std::function<void(Past&)>& each) {
  std::vector<std::string> open;  // In the first look, none means all.
  if (query.literal || std::ranges::none_of(query.minions, is_glob)) {
    open = query.minions;
    sort_distinct(open);
    std::erase_if(open, [](const auto& id) { return id.empty() || id.size() > JOBCACHE_MAX_NAME; });
    if (open.empty() && !query.minions.empty()) return;
  }
  const Doubts doubts = read_doubts(core_.storage);
  std::map<std::string, Search> searches;
  int64_t finished = 0;
  for (size_t depth = 1; depth == 1 || !open.empty(); depth *= kDeepening) {
    const size_t step = std::max<size_t>(kReturnsInLook / (depth * kReturnsPerRun), 1);
    std::span<const std::string> rest = open;
    do {
      const auto some = rest.first(std::min(step, rest.size()));
      rest = rest.subspan(some.size());
      look_at(query, some, depth, searches);
      for (auto next = searches.begin(); next != searches.end();) {
        add_runs(query, next->second);
        if (!next->second.done) {
          ++next;
          continue;
        }
        if (Past& past = next->second.past; past.last_answer) {
          const Return& newest = past.runs.empty() ? *past.last_answer : past.runs[0].outcome;
          damaged_ |= doubts.cover_newest(past.minion, newest.time);
          each(past);
        }
        next = searches.erase(next);
        ++finished;
        reply_.progress("Minions", finished, finished + std::ssize(searches));
      }
    } while (!rest.empty());
    open.clear();
    for (const auto& search : searches) open.push_back(search.first);
  }
}

void PastReader::look_at(const PastQuery& query, std::span<const std::string> minions, size_t depth,
                         std::map<std::string, Search>& searches) {
  for (const std::string& minion : minions) searches[minion].done = true;  // Unless it has facts.
  const Facts found = history({.keys = minions, .limit = depth * kReturnsPerRun});
  std::vector<std::string> jids;
  for (std::span<const Fact> rest = found.facts; !rest.empty();) {
    const std::string& minion = rest.front().key;
    const auto own =
        rest.first(std::ranges::upper_bound(rest, minion, {}, &Fact::key) - rest.begin());
    rest = rest.subspan(own.size());
    if (!query.minions.empty() && !any_matches(query.minions, minion)) continue;
    Search& search = searches[minion];
    search.past.minion = minion;
    choose_runs(query, own, depth, search);
    for (const PastRun& run : search.chosen) jids.push_back(run.outcome.jid);
  }
  sort_distinct(jids);
  jobs_.clear();
  for (JobRecord& record : loads(jids)) {
    Job& job = record.job;
    const Value arguments = Value::trusted(job.arguments);
    jobs_[job.jid] = {kind_asked(job.functions, arguments),
                      states_left_out(job.functions, arguments), std::move(job.functions),
                      record.nocache};
  }
}

void PastReader::choose_runs(const PastQuery& query, std::span<const Fact> facts, size_t depth,
                             Search& search) const {
  search.done = facts.size() < depth * kReturnsPerRun || facts.back().time < query.since;
  const Time future = core_.now() + kClockSkew;
  const auto misdated = static_cast<size_t>(
      std::ranges::count_if(facts, [future](const Fact& fact) { return fact.time > future; }));
  const size_t end = facts.size() + (search.done ? misdated : 0);
  for (size_t i = misdated; i < end; ++i) {
    const Fact& fact = facts[i % facts.size()];
    const std::vector<std::string> functions = Summary(fact)[kFunctionsField].texts();
    // A runner's return bears its master's name.
    if (std::ranges::any_of(functions, runs_on_master)) continue;
    if (!search.past.last_answer) search.past.last_answer = return_of(fact);
    if (fact.time < query.since || !may_run_states(functions)) continue;
    if (search.chosen.size() == depth) {
      search.done = false;
      return;
    }
    if (search.taken.insert(fact.job).second) search.chosen.push_back(past_run_of(fact));
  }
}

void PastReader::add_runs(const PastQuery& query, Search& search) {
  for (PastRun& run : std::exchange(search.chosen, {})) {
    Return& outcome = run.outcome;
    const Asked& asked = jobs_.at(outcome.jid);
    if (asked.nocache || (outcome.functions.empty() && !may_run_states(asked.functions))) continue;
    if (needs_judging(outcome) || outcome.functions.empty()) read_marks(run);
    if (outcome.functions.empty()) {
      outcome.functions = asked.functions;
      if (outcome.kind == RunKind::kOther) outcome.kind = asked.kind;
    }
    outcome.kind = kind_within(asked.kind, outcome);
    run.left_out = asked.left_out;
    const bool counts =
        run.is_highstate() || outcome.kind == RunKind::kSls || (query.dry_runs && run.is_dry());
    if (!counts) continue;
    search.past.runs.push_back(std::move(run));
    if (query.enough(search.past)) {
      search.done = true;
      return;
    }
  }
}

std::vector<Streak> PastReader::streaks(Past& past, StateResult result) {
  std::map<StateId, Streak> open;
  std::vector<Streak> found;
  std::vector<PastRun*> newer;
  bool may_begin = true;
  for (PastRun& run : past.runs) {
    if (!run.lists_states() && !run.is_whole()) continue;
    const std::set<StateId> states = states_with(run, result);
    for (auto next = open.begin(); next != open.end();) {
      Streak& streak = next->second;
      if (states.contains(streak.state)) {
        streak.oldest = &run;
        ++streak.runs;
      } else if (run.is_whole() || has_state(run, streak.state)) {
        found.push_back(streak);
        next = open.erase(next);
        continue;
      }
      ++next;
    }
    for (const StateId state : states) {
      if (!may_begin || open.contains(state)) continue;
      if (std::ranges::any_of(newer, [&](PastRun* each) { return has_state(*each, state); }))
        continue;
      open[state] = {state, &run, &run, 1};
    }
    newer.push_back(&run);
    may_begin = may_begin && !run.is_whole();
    if (!may_begin && open.empty()) break;
  }
  for (const auto& entry : open) found.push_back(entry.second);
  return found;
}

std::set<StateId> PastReader::states_with(PastRun& run, StateResult result) {
  const auto ended_so = [result](StateMark mark) {
    return mark == mark_of(state_in(mark), result);
  };
  if (std::ranges::count_if(run.marks, ended_so) < count_with(run.outcome.states, result)) {
    read_marks(run);
  }
  std::set<StateId> states;
  for (const StateMark mark : run.marks) {
    if (ended_so(mark)) states.insert(state_in(mark));
  }
  return states;
}

bool PastReader::has_state(PastRun& run, StateId state) {
  const auto is_marked = [&] { return std::ranges::count(run.marks, state, state_in) > 0; };
  if (!is_marked()) read_marks(run);
  return is_marked();
}

void PastReader::read_marks(PastRun& run) {
  if (std::exchange(run.is_read, true) || run.outcome.withheld != Withheld::kNo) return;
  std::optional<Return> answer = whole(run.outcome.jid, run.outcome.minion);
  if (!answer) return;
  run.marks.clear();
  for_each_state(Envelope(Value::trusted(answer->payload)),
                 [&run](std::string_view key, Value fields, StateResult result) {
                   run.marks.push_back(mark_of(state_id_of(key, fields), result));
                 });
  std::string().swap(answer->payload);
  if (needs_judging(run.outcome)) run.outcome = std::move(*answer);
}

std::optional<Return> PastReader::whole(const std::string& jid, const std::string& minion) {
  if (std::max(jid.size(), minion.size()) > JOBCACHE_MAX_NAME) return std::nullopt;
  const Kinds wanted = kinds(Kind::kReturn);
  const Facts read = core_.storage.read({Space::kJobs, {&jid, 1}, wanted, wanted, {&minion, 1}});
  partial_ |= read.partial;
  damaged_ |= !read.damaged.empty();
  return read.facts.empty() ? std::nullopt : std::optional(return_of(read.facts.front()));
}

Facts PastReader::history(const HistoryQuery& query) {
  Facts found = read_history(core_.storage, query, damaged_);
  partial_ |= found.partial;
  return found;
}

std::vector<JobRecord> PastReader::loads(std::span<const std::string> jids) {
  std::vector<JobRecord> records;
  while (!jids.empty()) {
    const auto some = jids.first(std::min(jids.size(), kLoadsInRead));
    jids = jids.subspan(some.size());
    for (JobRecord& record : read_loads(core_.storage, some)) {
      partial_ |= record.partial;
      damaged_ |= record.damaged;
      records.push_back(std::move(record));
    }
  }
  return records;
}

Exit PastReader::exit_status() const { return exit_of_reading(partial_, damaged_, reply_); }

}  // namespace jobcache
