// What is remembered of one minion, and the one rule by which two such memories merge.
// docs/follower.md explains it.
#pragma once

#include <functional>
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
  Time ended = 0;  // Only of a state that changes: when its streak before this one ended.
  // The rest is from the streak's newest run.
  Trouble::Subject subject = Trouble::Subject::kState;
  bool by_requisite = false;
  std::string id, function, sls;
  StateWords words;
};
using Troubles = std::map<TroubleKey, TroubleRecord>;

// How some states ended in one run. It clears older troubles, also those that arrive later.
struct Proof {
  // Stored numbers. An ending stands for evidence that is gone: in place of a result, each of its
  // marks has the kind of trouble that ended.
  enum class Sort { kReal = 0, kDry = 1, kEnding = 2 };

  Time time = 0;
  Sort sort = Sort::kReal;
  std::vector<StateMark> marks;  // Sorted.
  bool borrowed = false;         // From the listed run, for one merge.
};

struct KillNote {
  Time time = 0;
  std::string jid;
  std::string state;  // The id before which it stops the run; empty for the next state.

  auto operator<=>(const KillNote&) const = default;
};

// The note that the kill's state had run, so that it stopped nothing. It has no jid. Without it, an
// import or a repeat could bring the kill again once the run's job has expired.
KillNote note_of_no_effect(const KillNote& kill);

// What is kept only so that late news can be put in its place. No answer is read from it.
struct Evidence {
  std::vector<Proof> proofs;  // Newest first.
  // A soft kill may yet turn one of the newest highstates into a failure. These are those that
  // ended well and are not among the answers, newest first.
  std::vector<Return> highstates;
  std::map<Scope, Time> settled;  // The newest good one before those.
  // What those highstates cleared only by being good. It comes back if they were not.
  Troubles dropped;
  Streak mended_highstates;
  std::vector<KillNote> kills;
};

struct KeyNote {
  Time time = 0;
  bool held = false;

  auto operator<=>(const KeyNote&) const = default;
};

struct MinionRecord {
  // The latest return of each function. Good and failed highstates each have a place of their own.
  std::vector<Return> answers;  // Newest first.
  Troubles troubles;
  Streak failed_highstates;
  Evidence evidence;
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

// The newest of a record's runs that can_be_listed(). The record leaves its states in its job, and
// holds those of older runs only where they differ. So a healthy minion's record is small.
const Return* listed_run(const MinionRecord& record);

// As merge(), and holds each side against the listed run of the other. `states_of` is called only
// if that can make a difference.
using StatesOf = std::function<std::vector<StateMark>(const Return& run)>;
void merge(MinionRecord& record, MinionRecord other, Time now, const StatesOf& states_of);

// A proof that clears just this trouble.
Proof proof_against(TroubleKey key, Time time);

// The one meaning of "latest": received last. A date in the future counts only if there is no
// other.
bool is_later(const Return& one, const Return& other, Time now);

// A pending state shows that the minion may have been set to `test: True`.
inline bool is_good_highstate(const Return& run) {
  return run.kind == RunKind::kHighstate && run.succeeded && run.states.pending == 0;
}

// By a soft kill that the record knows of. The run's job may have expired in between, and not know.
bool was_stopped(const MinionRecord& record, const Return& run);

// It succeeded, or else only a kill says that it did not.
bool ended_well(const Return& run);

// A highstate that was asked for the whole top file, ended well and has nothing pending.
bool can_be_listed(const Return& run);
bool ran_same_states(const Return& one, const Return& other);  // As far as their summaries tell.

Scope scope_of(const Return& highstate);

// As a fact's summary holds it. A record without its evidence is fit for minion_of(), and for no
// merge.
enum class RecordParts { kAll, kCondition };
std::string packed(const MinionRecord& record);
MinionRecord unpacked_record(const std::string& minion, Value packed,
                             RecordParts parts = RecordParts::kAll);
// Whether it has no troubles and was never lost, for a fifth of what unpacking it costs.
bool is_untroubled(Value packed);

std::string_view bytes_of(const std::vector<StateMark>& marks);
std::vector<StateMark> marks_in(std::string_view bytes);

}  // namespace jobcache
