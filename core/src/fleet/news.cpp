#include "fleet/news.hpp"

#include <algorithm>

#include "facts/kill.hpp"
#include "facts/kinds.hpp"
#include "facts/roster.hpp"
#include "facts/seal.hpp"
#include "fleet/last_states.hpp"
#include "fleet/state_run.hpp"
#include "salt/run_kind.hpp"
#include "storage/job_walker.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr int64_t kBytesReadAhead = 64 << 20;

bool runs_only(const Job& job, std::initializer_list<std::string_view> functions) {
  return !job.functions.empty() && std::ranges::all_of(job.functions, [&](const std::string& each) {
    return std::ranges::count(functions, each) > 0;
  });
}

bool needs_payload(const Return& answer) {
  return is_state_run(answer) && !is_uneventful(answer) && answer.withheld == Withheld::kNo;
}

// A step has all the kills of a job in which anything is new.
bool is_new_in(const Step& step, const Fact& fact) {
  return step.changes.empty() || !step.scanned.empty() ||
         std::ranges::binary_search(step.changes, id_of(fact));
}

}  // namespace

News::News(Core& core, const Step& step, const Wanted& wanted)
    : core_(core), now_(core.now()), partial_(step.partial) {
  for (const std::string& jid : step.damaged) {
    Time newest = 0;
    for (const Fact& fact : facts_of(step.facts, {Space::kJobs, {0, jid}})) {
      if (fact.kind != Kind::kLoss) newest = std::max(newest, fact.time);
    }
    damaged_[jid] = newest > 0 ? newest : time_of_jid(jid).value_or(now_);
  }
  const Wanted chosen = wanted ? wanted : [](const std::string&) { return true; };
  for (std::span<const Fact> rest = step.facts; !rest.empty();) {
    const auto own = facts_of(rest, {Space::kJobs, {0, rest.front().job}});
    add_job(own, chosen);
    for (const Fact& fact : own) {
      if (fact.kind == Kind::kKill && is_new_in(step, fact)) add_kill(fact, chosen);
    }
    rest = rest.subspan(own.size());
  }
  for (auto& [minion, own] : minions_) {
    std::ranges::sort(own.answers, {}, [](const Answer& each) {
      return std::tie(each.outcome.time, each.outcome.jid);
    });
    std::ranges::sort(own.calls, {}, &Call::occurrence);
  }
  read_payloads(step);
}

void News::add_job(std::span<const Fact> facts, const Wanted& wanted) {
  const auto concerns = [&](const Fact& fact) {
    return fact.kind == Kind::kRoster || (fact.kind == Kind::kReturn && wanted(fact.key));
  };
  if (std::ranges::none_of(facts, concerns)) return;
  JobRecord record = std::move(assemble(facts, partial_).front());
  // A runner's return bears its master's name.
  if (record.nocache || std::ranges::any_of(record.job.functions, runs_on_master)) return;
  // A load goes with every return, so one that is not there has been lost.
  if (!record.has_load && !record.returns.empty()) damaged_.emplace(record.job.jid, record.updated);
  const auto load = std::ranges::find(facts, Kind::kLoad, &Fact::kind);
  for (const Fact& fact : facts) {
    if (fact.kind != Kind::kRoster) continue;
    const bool is_publish = record.job.origin == Origin::kPublished && load->time == fact.time;
    add_roster(fact, record, is_publish, wanted);
  }
  if (!record.belongs_to.empty()) return;  // Its return is in that job too.

  std::erase_if(record.returns, [&](const Return& answer) { return !wanted(answer.minion); });
  std::erase_if(record.soft_kills, [&](const Kill& kill) { return !wanted(kill.minion); });
  if (record.from_format_1 || !record.soft_kills.empty()) complete(core_.storage, record);
  partial_ |= judge_again(core_.storage, record.returns) || record.partial;
  const Job& job = jobs_.emplace_back(std::move(record.job));
  for (Return& answer : record.returns) {
    if (answer.functions.empty()) answer.functions = job.functions;
    if (needs_judging(answer)) damaged_.emplace(job.jid, answer.time);
    if (record.from_format_1) place_within(record.asked, answer);
    // A peer's trimmed copy only shows that the minion is there. The whole return will follow.
    if (std::ranges::binary_search(record.trimmed, answer.minion)) answer.kind = RunKind::kUnknown;
    OfMinion& own = minions_[answer.minion];
    own.answers.push_back({std::move(answer), &job});
  }
}

void News::add_roster(const Fact& fact, const JobRecord& record, bool is_publish,
                      const Wanted& wanted) {
  const Job& job = record.job;
  const Roster roster = roster_of(fact);
  const bool is_bookkeeping = runs_only(job, {"saltutil.find_job", "saltutil.running"});
  const Call& call =
      calls_.emplace_back(Call{{fact.time, fact.job},
                               !is_bookkeeping,
                               is_bookkeeping || runs_only(job, {"test.ping"}),
                               is_publish && roster.syndic.empty() ? fact.master : ""});
  for (const std::string& minion : roster.minions) {
    if (wanted(minion)) minions_[minion].calls.push_back(&call);
  }
  if (!roster.syndic.empty() && wanted(roster.syndic)) minions_[roster.syndic].is_syndic = true;
}

void News::add_kill(const Fact& fact, const Wanted& wanted) {
  const std::optional<Kill> kill = kill_of(fact);
  if (!kill || !kill->soft || !wanted(kill->minion)) return;
  minions_[kill->minion].kills.push_back({fact.time, fact.job, kill->state_id});
}

void News::read_payloads(const Step& step) {
  std::vector<FactId> needed;
  int64_t bytes = 0;
  for (const auto& [minion, own] : minions_) {
    const Return* before = nullptr;
    for (const Answer& answer : own.answers) {
      const Return& run = answer.outcome;
      if (!is_state_run(run) || run.withheld != Withheld::kNo) continue;
      // merge() will ask for the states of a run that follows a different one.
      const bool is_usual =
          before == nullptr || (can_be_listed(*before) && ran_same_states(*before, run));
      before = &run;
      if ((is_usual && !needs_payload(run)) || bytes + run.stored_size > kBytesReadAhead) continue;
      bytes += run.stored_size;
      needed.push_back({Space::kJobs, run.jid, Kind::kReturn, minion});
    }
  }
  std::ranges::sort(needed);
  payloads_ = read_payloads_of(core_.storage, step, needed).facts;
}

// Empty if it has expired or is damaged.
std::string News::payload(const Return& answer) {
  const FactId id{Space::kJobs, answer.jid, Kind::kReturn, answer.minion};
  const auto found = std::ranges::lower_bound(payloads_, id, {}, id_of);
  if (found != payloads_.end() && id_of(*found) == id) return payload_of(*found);
  const Kinds wanted = kinds(Kind::kReturn);
  const Facts read = core_.storage.read({Space::kJobs, {&id.job, 1}, wanted, wanted, {&id.key, 1}});
  partial_ |= read.partial;
  if (read.facts.empty() && !read.damaged.empty()) damaged_.emplace(answer.jid, answer.time);
  return read.facts.empty() ? "" : payload_of(read.facts.front());
}

std::vector<std::string> News::minions() const {
  std::vector<std::string> names;
  names.reserve(minions_.size());
  for (const auto& entry : minions_) names.push_back(entry.first);
  return names;
}

std::vector<StateMark> News::states_of(const Return& run) {
  if (run.withheld != Withheld::kNo) return states_of_highstate(run, "");
  if (const std::string bytes = payload(run); !bytes.empty())
    return states_of_highstate(run, bytes);
  std::vector<StateMark> noted = noted_states(core_.storage, run);
  return noted.empty() ? states_of_highstate(run, "") : noted;
}

void News::merge_into(MinionRecord& record, MinionRecord other) {
  merge(record, std::move(other), now_, [this](const Return& run) { return states_of(run); });
}

// A soft kill did nothing if the state that it named has run.
bool News::came_too_late(const KillNote& kill, const std::string& minion) {
  return !kill.state.empty() && has_state(payload({.jid = kill.jid, .minion = minion}), kill.state);
}

void News::fold_answer(const Answer& answer, MinionRecord& record) {
  const Return& outcome = answer.outcome;
  MinionRecord told{.answers = {outcome}};
  if (answer.job->origin == Origin::kScheduled) {
    told.schedules[answer.job->schedule].assign(1, outcome.time);
  }
  if (is_state_run(outcome)) {
    describe_state_run(outcome, *answer.job, needs_payload(outcome) ? payload(outcome) : "", told);
  }
  for (KillNote& kill : record.evidence.kills) {
    if (kill.jid == outcome.jid && came_too_late(kill, outcome.minion))
      kill = note_of_no_effect(kill);
  }
  merge_into(record, std::move(told));
}

void News::fold(const std::string& minion, MinionRecord& record, const Folded& folded) {
  const auto found = minions_.find(minion);
  if (found == minions_.end()) return;
  const OfMinion& own = found->second;
  record.is_syndic = record.is_syndic || own.is_syndic;
  for (const KillNote& kill : own.kills) {
    const bool has_effect = !came_too_late(kill, minion);
    merge(record, {.evidence = {.kills = {has_effect ? kill : note_of_no_effect(kill)}}}, now_);
    if (has_effect && folded) folded(kill.time, kill.jid, nullptr);
  }
  for (const Answer& answer : own.answers) {
    fold_answer(answer, record);
    if (folded) folded(answer.outcome.time, answer.outcome.jid, &answer.outcome);
  }
  // After the answers, so that a job which comes with its answer is never seen as missed.
  MinionRecord told;
  for (const Call* call : own.calls) {
    if (!call->master.empty()) told.keys[call->master] = {0, true};
    if (call->occurrence.time <= record.last_seen()) continue;
    if (call->is_job) record.missed_jobs.add({{call->occurrence}});
    if (call->is_probe) record.missed_probes.add({{call->occurrence}});
  }
  if (own.calls.empty()) return;
  merge(record, std::move(told), now_);
  const Occurrence& last = own.calls.back()->occurrence;
  if (folded) folded(last.time, last.jid, nullptr);
}

void News::fold_again(const Return& answer, MinionRecord& record) {
  const auto order = [](const Return& each) { return std::tie(each.time, each.jid); };
  fold_answer(*std::ranges::lower_bound(minions_.at(answer.minion).answers, order(answer), {},
                                        [&](const Answer& each) { return order(each.outcome); }),
              record);
}

}  // namespace jobcache
