#include "fleet/record.hpp"

#include <algorithm>
#include <iterator>
#include <optional>

#include "base/sorting.hpp"
#include "facts/kill.hpp"
#include "fleet/troubles.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {
namespace {

constexpr size_t kMostAnswers = 64;
constexpr size_t kRevocableOfScope = 4;
constexpr size_t kMostRevocable = 12;
constexpr size_t kMostKills = 16;
constexpr size_t kMostSchedules = 8;
constexpr size_t kRunsOfSchedule = 4;

template <class Item>
void append(std::vector<Item>& all, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(all));
  more.clear();
}

template <class Item>
void keep_last(std::vector<Item>& items, size_t most) {
  sort_distinct(items);
  if (items.size() > most) items.erase(items.begin(), items.end() - static_cast<ptrdiff_t>(most));
}

// Every return of both records, once and newest first. Those that a kill stopped have failed.
std::vector<Return> all_returns(MinionRecord& record, MinionRecord& other, Time now) {
  std::vector<Return> all;
  for (MinionRecord* side : {&record, &other}) {
    append(all, side->answers);
    append(all, side->evidence.highstates);
  }
  // A cluster's peer may have had a trimmed copy, or the same return a moment later.
  std::ranges::sort(all, {}, [](const Return& each) {
    return std::tuple(std::string_view(each.jid), each.kind == RunKind::kUnknown, each.time,
                      each.succeeded);
  });
  const auto same_job = [](const Return& one, const Return& next) { return one.jid == next.jid; };
  all.erase(std::unique(all.begin(), all.end(), same_job), all.end());
  for (Return& each : all) {
    // Once that date has come, it must not seem to be newer than what really followed it.
    each.scope.narrowed |= each.kind == RunKind::kHighstate && each.time > now + kClockSkew;
    if (!each.succeeded || !was_stopped(record, each)) continue;
    each.succeeded = false;
    if (each.kind == RunKind::kHighstate) other.failed_highstates.add({{{each.time, each.jid}}});
  }
  std::ranges::sort(all, [now](auto& one, auto& next) { return is_later(one, next, now); });
  return all;
}

bool has_place_in(const std::vector<Return>& answers, const Return& answer) {
  const auto place = [](const Return& each) {
    return std::tuple<bool, bool, const std::vector<std::string>&>(
        each.kind == RunKind::kHighstate, is_good_highstate(each), each.functions);
  };
  return (answers.size() < kMostAnswers || answer.kind == RunKind::kHighstate) &&
         std::ranges::none_of(answers, [&](auto& newer) { return place(newer) == place(answer); });
}

// Gives the highstates that succeeded, sorted.
std::vector<GoodRun> merge_answers(MinionRecord& record, MinionRecord& other, Time now) {
  Evidence& evidence = record.evidence;
  std::vector<GoodRun> runs;
  for (const auto& [scope, time] : other.evidence.settled) {
    evidence.settled[scope] = std::max(evidence.settled[scope], time);
  }
  for (const auto& [scope, time] : evidence.settled) {
    runs.push_back({time, GoodRun::Stage::kForgotten, scope});
  }
  std::map<Scope, size_t> newer;
  size_t all_newer = 0;
  for (Return& answer : all_returns(record, other, now)) {
    const bool has_place = has_place_in(record.answers, answer);
    bool is_kept = false;
    if (answer.kind == RunKind::kHighstate && ended_well(answer) &&
        answer.time <= now + kClockSkew) {
      const Scope scope = answer.scope.narrowed ? kNoScope : scope_of(answer);
      const bool is_stale =
          all_newer++ >= kRevocableOfScope && record.last_seen() - answer.time > kLapse;
      is_kept = newer[scope]++ < kRevocableOfScope && evidence.highstates.size() < kMostRevocable &&
                !is_stale;
      const bool settles = !is_kept && !has_place;
      if (answer.succeeded) {
        runs.push_back({answer.time,
                        settles ? GoodRun::Stage::kSettled : GoodRun::Stage::kRevocable, scope,
                        answer.states.pending > 0});
      }
      if (settles && is_good_highstate(answer)) {
        evidence.settled[scope] = std::max(evidence.settled[scope], answer.time);
      }
    }
    if (has_place || is_kept) {
      (has_place ? record.answers : evidence.highstates).push_back(std::move(answer));
    }
  }
  const Time lapsed = std::min(record.last_seen(), now) - kLapse;
  std::erase_if(evidence.settled, [lapsed](const auto& entry) {
    return entry.second < lapsed && entry.first != scope_of({});
  });
  std::erase_if(evidence.kills, [lapsed](const KillNote& kill) { return kill.time < lapsed; });
  std::ranges::sort(runs);
  return runs;
}

void merge_missed(const MinionRecord& record, Streak& streak, Streak other, Time now) {
  Time end = std::min(record.last_seen(), now + kClockSkew) + 1;
  for (Streak* side : {&streak, &other}) {
    side->redate(now);
    // By the clocks of two masters, an answer can seem older than its job.
    for (const Occurrence& job : side->kept) {
      if (std::ranges::count(record.answers, job.jid, &Return::jid) > 0) {
        end = std::max(end, job.time + 1);
      }
    }
  }
  streak.cut_before(end);
  other.cut_before(end);
  streak.add(std::move(other));
}

void merge_schedules(MinionRecord& record, MinionRecord& other, Time future) {
  auto& schedules = record.schedules;
  for (auto& [name, times] : other.schedules) append(schedules[name], times);
  for (auto& [name, times] : schedules) {
    std::erase_if(times, [future](Time time) { return time > future; });
    std::ranges::sort(times);
    // Two masters may each have received one run.
    const auto is_same = [](Time one, Time next) { return next - one < kSecond; };
    times.erase(std::unique(times.begin(), times.end(), is_same), times.end());
    keep_last(times, kRunsOfSchedule);
  }
  std::erase_if(schedules, [](const auto& entry) { return entry.second.empty(); });
  while (schedules.size() > kMostSchedules) {
    schedules.erase(std::ranges::min_element(
        schedules, {}, [](const auto& entry) { return entry.second.back(); }));
  }
}

// Whether a list of states could clear or replace anything that is dated between these times.
bool has_states_between(const MinionRecord& record, Time after, Time before) {
  const auto is_between = [&](const auto& each) { return each.time > after && each.time < before; };
  const auto occurs = [&](const auto& entry) {
    return std::ranges::any_of(entry.second.streak.kept, is_between);
  };
  return std::ranges::any_of(record.evidence.proofs, is_between) ||
         std::ranges::any_of(record.troubles, occurs) ||
         std::ranges::any_of(record.evidence.dropped, occurs);
}

}  // namespace

void merge(MinionRecord& record, MinionRecord other, Time now) {
  const Time future = now + kClockSkew;
  std::erase_if(other.evidence.proofs,
                [future](const Proof& proof) { return proof.time > future; });
  append(record.evidence.kills, other.evidence.kills);
  keep_last(record.evidence.kills, kMostKills);

  end_changes(record, other, now);
  const std::vector<GoodRun> runs = merge_answers(record, other, now);
  merge_troubles(record, other, runs, now);
  merge_schedules(record, other, future);
  merge_missed(record, record.missed_jobs, std::move(other.missed_jobs), now);
  merge_missed(record, record.missed_probes, std::move(other.missed_probes), now);

  for (const auto& [master, note] : other.keys) {
    KeyNote& own = record.keys.try_emplace(master, note).first->second;
    own = std::max(own, note);
  }
  record.forgotten = std::max(record.forgotten, other.forgotten);
  record.is_syndic = record.is_syndic || other.is_syndic;
  record.lost = std::max(record.lost, other.lost);
  record.noted = std::min(std::max(record.noted, other.noted), future);
}

const Return* listed_run(const MinionRecord& record) {
  const Return* listed = nullptr;
  for (const auto* runs : {&record.answers, &record.evidence.highstates}) {
    const auto found = std::ranges::find_if(*runs, can_be_listed);
    if (found != runs->end() && (listed == nullptr || found->time > listed->time)) listed = &*found;
  }
  return listed;
}

void merge(MinionRecord& record, MinionRecord other, Time now, const StatesOf& states_of) {
  const Return* own = listed_run(record);
  const Return* given = listed_run(other);
  if (given != nullptr && given->time > now + kClockSkew) given = nullptr;
  const bool is_own_newer = own != nullptr && (given == nullptr || is_later(*own, *given, now));
  const Return* newer = is_own_newer ? own : given;
  const Return* older = is_own_newer ? given : own;
  const bool differs = older != nullptr && !ran_same_states(*older, *newer);
  // What is older than a side's own listed run has been held against those states already.
  const auto is_unchecked = [&](const MinionRecord& side, const Return* listed) {
    return has_states_between(side, listed != nullptr ? listed->time : 0, newer->time);
  };
  std::vector<Proof>& proofs = other.evidence.proofs;
  if (newer != nullptr && (differs || is_unchecked(record, own) || is_unchecked(other, given))) {
    if (differs) proofs.push_back({older->time, Proof::Sort::kReal, states_of(*older)});
    proofs.push_back({newer->time, Proof::Sort::kReal, states_of(*newer), true});
  }
  merge(record, std::move(other), now);
}

bool is_later(const Return& one, const Return& other, Time now) {
  const auto order = [now](const Return& answer) {
    return std::tuple(answer.time <= now + kClockSkew, answer.time, std::string_view(answer.jid));
  };
  return order(one) > order(other);
}

KillNote note_of_no_effect(const KillNote& kill) {
  return {kill.time, "", kill.jid + " " + kill.state};
}

bool was_stopped(const MinionRecord& record, const Return& run) {
  const std::vector<KillNote>& kills = record.evidence.kills;
  return std::ranges::any_of(kills, [&](const KillNote& kill) {
    const auto voids = [&kill](const KillNote& note) {
      return note.jid.empty() && note.state == note_of_no_effect(kill).state;
    };
    return kill.jid == run.jid && may_have_stopped(kill.time, run) &&
           std::ranges::none_of(kills, voids);
  });
}

bool ended_well(const Return& run) {
  return run.succeeded ||
         (run.retcode == 0 && run.states.failed == 0 && state_count(run.states) > 0);
}

bool can_be_listed(const Return& run) {
  return run.kind == RunKind::kHighstate && !run.scope.narrowed && run.states.pending == 0 &&
         ended_well(run);
}

bool ran_same_states(const Return& one, const Return& other) {
  if (one.scope != other.scope || one.withheld != other.withheld) return false;
  return one.withheld != Withheld::kNo || one.jid == other.jid ||
         (one.states_hash != 0 && one.states_hash == other.states_hash);
}

Scope scope_of(const Return& highstate) { return highstate.scope.environment | 1; }

}  // namespace jobcache
