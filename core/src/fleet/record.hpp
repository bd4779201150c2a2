// What is remembered of one minion, and the one rule by which two such memories merge.
// docs/follower.md explains it.
#pragma once

#include <jobcache/fleet.hpp>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/units.hpp"
#include "fleet/streak.hpp"
#include "salt/state_marks.hpp"

namespace jobcache {

// After this long, what happened outside the highstate no longer counts.
inline constexpr Duration kLapse = 30 * kDay;

inline constexpr int64_t kFewestFlaps = 3;

struct TroubleKey {
  Trouble::Kind kind = Trouble::Kind::kFailing;
  StateId state = 0;

  auto operator<=>(const TroubleKey&) const = default;
};

struct TroubleRecord {
  Streak streak;
  // The rest is from the streak's newest run.
  Trouble::Subject subject = Trouble::Subject::kState;
  bool by_requisite = false;
  std::string id, function, sls;
  StateWords words;
};

// How some states ended in one run. It clears older troubles, also those that arrive later.
struct Proof {
  Time time = 0;
  Scope scope = kNoScope;
  bool dry = false;
  std::vector<StateMark> marks;  // Sorted.
};

struct KeyNote {
  Time time = 0;
  bool held = false;

  auto operator<=>(const KeyNote&) const = default;
};

struct MinionRecord {
  // The latest return of each function. Good and failed highstates each have a place of their own.
  std::vector<Return> answers;  // Newest first.
  std::map<TroubleKey, TroubleRecord> troubles;
  Streak failed_highstates;
  std::vector<Proof> proofs;
  // The newest whole, successful highstates. Each stands for a proof about all of its scope.
  std::map<Scope, std::vector<Time>> clean_runs;
  std::map<std::string, std::vector<Time>> schedules;  // The newest runs of each.
  Streak missed_jobs;                                  // Since the last answer.
  Streak missed_probes;                                // Likewise; a ping is in both.
  std::map<std::string, KeyNote> keys;                 // By master.
  Time forgotten = 0;
  Time dismissed = 0;  // Older failed highstates no longer count.
  bool is_syndic = false;
  Time lost = 0;     // An earlier record was found damaged then.
  Time noted = 0;    // The follower has told of its condition as of then.
  std::string told;  // msgpack, or empty; see changes.hpp. A merge leaves it alone.

  Time last_seen() const { return answers.empty() ? 0 : answers.front().time; }
};

// Adds `other`. Neither the order of merges nor a repeat matters, within the bounds that
// docs/follower.md lists. `now` only tells which dates lie in the future and prove nothing.
void merge(MinionRecord& record, MinionRecord other, Time now);

// A proof that clears just this trouble.
Proof proof_against(TroubleKey key, Time time);

// The one meaning of "latest": received last. A date in the future counts only if there is no
// other.
bool is_later(const Return& one, const Return& other, Time now);

// A pending state shows that the minion may have been set to `test: True`.
inline bool is_good_highstate(const Return& run) {
  return run.kind == RunKind::kHighstate && run.succeeded && run.states.pending == 0;
}

Scope scope_of(const Return& highstate);

// As a fact's summary holds it.
std::string packed(const MinionRecord& record);
MinionRecord unpacked_record(const std::string& minion, Value packed);

}  // namespace jobcache
