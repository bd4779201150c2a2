#include "fleet/record.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"

namespace jobcache {
namespace {

using TroubleKind = Trouble::Kind;

constexpr size_t kMostAnswers = 64;
constexpr size_t kMostProofs = 32;
constexpr size_t kMostSchedules = 8;
constexpr size_t kRunsOfSchedule = 4;

bool clears(TroubleKind kind, bool dry, StateResult result) {
  const bool passed = result == StateResult::kOk || result == StateResult::kChanged;
  if (kind == TroubleKind::kFailing) return passed && !dry;
  if (kind == TroubleKind::kWouldFail) return result != StateResult::kFailed;
  if (kind == TroubleKind::kPending) return passed;
  return !dry && result != StateResult::kChanged;
}

template <class Key>
void merge_times(std::map<Key, std::vector<Time>>& lists, std::map<Key, std::vector<Time>>& more,
                 size_t most, Time future) {
  for (auto& [key, times] : more) std::ranges::copy(times, std::back_inserter(lists[key]));
  for (auto& [key, times] : lists) {
    std::erase_if(times, [future](Time time) { return time > future; });
    sort_distinct(times);
    if (times.size() > most) times.erase(times.begin(), times.end() - most);
  }
  std::erase_if(lists, [](const auto& entry) { return entry.second.empty(); });
}

void merge_answers(std::vector<Return>& answers, std::vector<Return>& more, Time now) {
  std::ranges::move(more, std::back_inserter(answers));
  std::ranges::sort(answers, [now](auto& one, auto& other) { return is_later(one, other, now); });
  const auto place = [](const Return& answer) {
    return std::tuple<bool, bool, const std::vector<std::string>&>(
        answer.kind == RunKind::kHighstate, is_good_highstate(answer), answer.functions);
  };
  // A cluster's peer may have had a trimmed copy, or the same return a moment later.
  const auto quality = [](const Return& answer) {
    return std::pair(answer.kind != RunKind::kUnknown, -answer.time);
  };
  std::vector<Return> kept;
  for (Return& answer : answers) {
    const auto same = std::ranges::find(kept, answer.jid, &Return::jid);
    if (same != kept.end()) {
      if (quality(answer) <= quality(*same)) continue;
      kept.erase(same);
    }
    if ((kept.size() < kMostAnswers || answer.kind == RunKind::kHighstate) &&
        std::ranges::none_of(kept, [&](auto& newer) { return place(newer) == place(answer); })) {
      kept.push_back(std::move(answer));
    }
  }
  answers = std::move(kept);
}

// Joins those of one run, and leaves each mark only in the newest proof that has it.
void settle_proofs(MinionRecord& record) {
  const auto run = [](const Proof& proof) {
    return std::tuple(proof.time, proof.scope, proof.dry);
  };
  std::ranges::sort(record.proofs, std::greater(), run);
  Time last_clean = 0;
  for (const auto& entry : record.clean_runs)
    last_clean = std::max(last_clean, entry.second.back());
  std::vector<Proof> joined;
  for (Proof& proof : record.proofs) {
    const auto clean = record.clean_runs.find(proof.scope);
    if (clean != record.clean_runs.end() && proof.time < clean->second.back()) continue;
    if (proof.time < last_clean - kLapse) continue;
    if (joined.empty() || run(joined.back()) != run(proof)) {
      joined.push_back(std::move(proof));
    } else {
      std::ranges::copy(proof.marks, std::back_inserter(joined.back().marks));
    }
  }
  record.proofs.clear();
  for (Proof& proof : joined) {
    sort_distinct(proof.marks);
    for (const Proof& newer : record.proofs) {
      if (newer.dry != proof.dry || newer.scope != proof.scope) continue;
      std::erase_if(proof.marks,
                    [&](StateMark mark) { return std::ranges::binary_search(newer.marks, mark); });
    }
    if (!proof.marks.empty() && record.proofs.size() < kMostProofs) {
      record.proofs.push_back(std::move(proof));
    }
  }
}

// The time of the newest clean run that ended a streak. It must be of a scope in which the streak
// occurred, and must not be an occurrence itself, here or in the streak's `rest`.
Time end_by_clean_runs(const MinionRecord& record, const Streak& streak, const Streak& rest) {
  Time end = 0;
  for (const Occurrence& occurrence : streak.kept) {
    const auto clean = record.clean_runs.find(occurrence.scope);
    if (clean == record.clean_runs.end()) continue;
    const std::vector<Time>& times = clean->second;
    const auto next = std::ranges::find_if(times, [&](Time time) {
      return time > occurrence.time && !streak.has(time) && !rest.has(time);
    });
    if (next == times.end()) continue;
    // The one that really ended it may be forgotten, and have come before other occurrences.
    const bool unsure = next == times.begin() && times.size() == Streak::kNewestKept;
    end = std::max(end, unsure ? occurrence.time + 1 : *next);
  }
  return end;
}

Time end_by_proofs(const MinionRecord& record, TroubleKey key) {
  Time end = 0;
  for (const Proof& proof : record.proofs) {
    for (auto mark = std::ranges::lower_bound(proof.marks, key.state);
         mark != proof.marks.end() && state_in(*mark) == key.state; ++mark) {
      if (clears(key.kind, proof.dry, static_cast<StateResult>(*mark - key.state))) {
        end = std::max(end, proof.time);
      }
    }
  }
  return end;
}

// What is dated in the future has happened by now, and later evidence must be able to end it.
void redate(Streak& streak, Time now) {
  if (streak.empty() || streak.kept.back().time <= now + kClockSkew) return;
  for (Occurrence& each : streak.kept) each.time = std::min(each.time, now);
  streak.gap_end = std::min(streak.gap_end, now);
  sort_distinct(streak.kept);
}

// Each side is cut before they join, so that an old repeat cannot become a streak's first.
// Returns when a streak ended, or 0.
Time merge_streaks(const MinionRecord& record, Streak& streak, Streak other, Time end, Time now) {
  redate(streak, now);
  redate(other, now);
  end = std::max(
      {end, end_by_clean_runs(record, streak, other), end_by_clean_runs(record, other, streak)});
  bool ended = streak.cut_before(end);
  ended = other.cut_before(end) || ended;
  streak.add(std::move(other));
  return ended ? end : 0;
}

void drop_lapsed(Streak& streak, Time last_seen) {
  Time end = 0;
  for (size_t i = 0; i < streak.kept.size() && streak.kept[i].scope == kNoScope; ++i) {
    if (i == 0 && streak.gap_end > 0) continue;
    const Time next = i + 1 < streak.kept.size() ? streak.kept[i + 1].time : last_seen;
    if (next - streak.kept[i].time > kLapse) end = next;
  }
  streak.cut_before(end);
}

void merge_troubles(MinionRecord& record, MinionRecord& other, Time now) {
  for (const auto& entry : other.troubles) record.troubles.try_emplace(entry.first);
  std::vector<Proof> endings;
  for (auto& [key, own] : record.troubles) {
    Streak more;
    if (const auto found = other.troubles.find(key); found != other.troubles.end()) {
      TroubleRecord& given = found->second;
      const auto newness = [](const TroubleRecord& trouble) {
        return std::tuple(!trouble.id.empty(), trouble.streak.kept.back(),
                          !trouble.words.comment.empty());
      };
      if (own.streak.empty() || newness(given) > newness(own)) std::swap(own, given);
      more = std::move(given.streak);
    }
    Streak& streak = own.streak;
    const Time end =
        merge_streaks(record, streak, std::move(more), end_by_proofs(record, key), now);
    if (key.kind != TroubleKind::kFlapping) {
      if (end > 0) endings.push_back(proof_against(key, end));
    } else if (streak.gap_end > 0) {
      // Changes are too common to remember when each ended, so their streaks are only as long as
      // the memory of clean runs.
      streak.cut_before(streak.gap_end);
    } else if (streak.jobs() < kFewestFlaps) {
      own = {std::move(streak)};  // The run that makes it flap will bring the words.
    }
    drop_lapsed(streak, std::min(record.last_seen(), now));
  }
  std::erase_if(record.troubles, [](const auto& entry) { return entry.second.streak.empty(); });
  std::ranges::move(endings, std::back_inserter(record.proofs));
}

void merge_missed(const MinionRecord& record, Streak& streak, Streak other, Time now) {
  // By the clocks of two masters, an answer can seem older than its job.
  const auto is_answered = [&record](const Occurrence& job) {
    return std::ranges::count(record.answers, job.jid, &Return::jid) > 0;
  };
  Time end = std::min(record.last_seen(), now + kClockSkew) + 1;
  for (const Streak* side : {&streak, &other}) {
    for (const Occurrence& job : side->kept) {
      if (is_answered(job)) end = std::max(end, job.time + 1);
    }
  }
  merge_streaks(record, streak, std::move(other), end, now);
}

void merge_schedules(MinionRecord& record, MinionRecord& other, Time future) {
  merge_times(record.schedules, other.schedules, kRunsOfSchedule, future);
  while (record.schedules.size() > kMostSchedules) {
    record.schedules.erase(std::ranges::min_element(
        record.schedules, {}, [](const auto& entry) { return entry.second.back(); }));
  }
}

}  // namespace

void merge(MinionRecord& record, MinionRecord other, Time now) {
  const Time future = now + kClockSkew;
  merge_answers(record.answers, other.answers, now);
  merge_schedules(record, other, future);
  merge_missed(record, record.missed_jobs, std::move(other.missed_jobs), now);
  merge_missed(record, record.missed_probes, std::move(other.missed_probes), now);

  merge_times(record.clean_runs, other.clean_runs, Streak::kNewestKept, future);
  std::ranges::move(other.proofs, std::back_inserter(record.proofs));
  std::erase_if(record.proofs, [future](const Proof& proof) { return proof.time > future; });
  merge_troubles(record, other, now);
  settle_proofs(record);
  Time good = record.dismissed = std::max(record.dismissed, other.dismissed);
  for (const Return& answer : record.answers) {
    if (answer.kind == RunKind::kHighstate && answer.succeeded && answer.time <= future) {
      good = std::max(good, answer.time);
    }
  }
  merge_streaks(record, record.failed_highstates, std::move(other.failed_highstates), good, now);

  for (const auto& [master, note] : other.keys) {
    KeyNote& own = record.keys.try_emplace(master, note).first->second;
    own = std::max(own, note);
  }
  record.forgotten = std::max(record.forgotten, other.forgotten);
  record.is_syndic = record.is_syndic || other.is_syndic;
  record.lost = std::max(record.lost, other.lost);
  record.noted = std::min(std::max(record.noted, other.noted), future);
}

Proof proof_against(TroubleKey key, Time time) {
  const StateResult results[] = {StateResult::kChanged, StateResult::kPending, StateResult::kOk,
                                 StateResult::kFailed};
  const bool dry = key.kind == TroubleKind::kWouldFail || key.kind == TroubleKind::kPending;
  return {time, kNoScope, dry, {mark_of(key.state, results[static_cast<size_t>(key.kind)])}};
}

bool is_later(const Return& one, const Return& other, Time now) {
  const auto order = [now](const Return& answer) {
    return std::tuple(answer.time <= now + kClockSkew, answer.time, std::string_view(answer.jid));
  };
  return order(one) > order(other);
}

Scope scope_of(const Return& highstate) { return highstate.scope.environment | 1; }

}  // namespace jobcache
