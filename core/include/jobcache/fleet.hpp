// How the minions are doing. The answers come from a record of each minion, which outlives its
// jobs.
//
//   jobcache::Fleet fleet(cache);
//   fleet.refresh();
//   for (const Cause& cause : fleet.view()->failing_states) show(cause);
//
// docs/highstates.md gives the rules.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

// When something began.
struct Since {
  Time time = 0;
  std::string jid;    // Of the run or the job with which it began.
  bool exact = true;  // If not, it began then or earlier.
};

// What a minion said of a state. It may hold secrets, which nothing else in this header does.
struct StateWords {
  std::vector<std::string> names;  // The first twenty, of a state with `names:`.
  std::string comment;             // Its start and its end, if it is long.
  std::string error_output;        // The end of a command's stderr.
};

// One state that is not as it should be on one minion.
struct Trouble {
  // Stored numbers, as are those of Subject.
  enum class Kind {
    kFailing = 0,
    kWouldFail = 1,  // It failed in a dry run.
    kPending = 2,    // A dry run would change it.
    kFlapping = 3,   // It changed in each of its last three runs or more.
  };
  // A run that fails without a list of states counts as one state. Its `id` is then "highstate" or
  // "states", and its `function` the job's.
  enum class Subject {
    kState = 0,
    kUnrendered = 1,  // The comment is the minion's error.
    kWithheld = 2,    // Only the run's outcome was stored.
  };

  Kind kind = Kind::kFailing;
  Subject subject = Subject::kState;
  uint64_t state = 0;  // The same on every minion.
  std::string id;
  std::string function;  // "file.managed"
  std::string sls;
  StateWords words;           // From the newest run.
  bool by_requisite = false;  // It failed only because another state did.
  Since since;
  Time last_time = 0;  // The newest run in which it ended so.
  std::string last_jid;
  int64_t runs = 0;  // In a row.
};

struct Minion {
  std::string name;
  std::optional<Time> last_seen;
  std::optional<Return> highstate;       // The latest, without its payload,
  std::optional<Return> good_highstate;  // and the latest that succeeded.
  std::optional<Since> failing;          // A state fails, or the latest highstate did.
  std::optional<Since> silent;
  std::optional<Since> drifted;  // A dry run would change a state, or fail.
  int64_t missed = 0;            // Jobs since its last answer, also those still under way.
  std::optional<Duration> usual_interval;  // Between its scheduled runs.
  std::vector<Trouble> troubles;           // By kind; a cause before the states that required it.
  bool retired = false;                    // Its key was deleted, or it was forgotten.
  bool in_doubt = false;                   // Damage may hide a later run.

  int64_t count(Trouble::Kind kind) const;
  bool is_good() const { return highstate && !failing && !silent && !drifted && !in_doubt; }
};

// The minions on which one state ended alike. Errors that differ only in long numbers or in the
// minion's name are alike.
struct Cause {
  struct Case {
    const Minion* minion = nullptr;
    const Trouble* trouble = nullptr;
  };

  uint64_t key = 0;                 // For links: it stays while the cause does.
  const Trouble* oldest = nullptr;  // The case that began first.
  std::vector<Case> cases;          // By minion.
  const Minion* oldest_on = nullptr;
};

// The fleet at one moment, without retired minions. It never changes, so any thread may read it,
// and a page of any list costs only that page. Its pointers live as long as it does.
struct FleetView {
  std::vector<std::shared_ptr<const Minion>> minions;  // By name, as are the next four.
  std::vector<const Minion*> failing;
  std::vector<const Minion*> silent;
  std::vector<const Minion*> drifted;
  std::vector<const Minion*> good;

  // Real failures before those of dry runs, and root causes before the states that required them.
  // Then the most minions first.
  std::vector<Cause> failing_states;
  std::vector<Cause> pending_states;
  std::vector<Cause> flapping_states;

  bool partial = false;  // The store is unreachable: this is what was last known, and the spool.
  bool damaged = false;  // A failure may be left out.

  const Minion* find(std::string_view name) const;
  std::vector<const Cause*> causes_of(uint64_t state) const;  // One state across the fleet.
};

// The fleet, kept in memory. For one thread at a time. It only reads the store.
class Fleet {
 public:
  // Of the minions that match one of `globs`; none means all. `cache` must outlive it.
  explicit Fleet(Cache& cache, std::vector<std::string> globs = {});
  ~Fleet();

  // The first call reads every record. A later one reads only what is new, and tells whether any
  // answer may have changed. Throws kUnavailable if nothing at all is known.
  bool refresh();

  // As of the last refresh. It costs what has changed, and a copy if the last one is still held.
  std::shared_ptr<const FleetView> view();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The view of one Fleet that the cache keeps for all threads. It is refreshed if it is older than
// `max_age`.
std::shared_ptr<const FleetView> fleet_view(Cache& cache, Duration max_age = 0);

// Of these minions, which are sorted by name.
FleetView view_of(const std::vector<std::shared_ptr<const Minion>>& minions);

FleetView part_of(const FleetView& view, const std::function<bool(const Minion&)>& wanted);

// A minion that has not answered for `patience` is silent too.
FleetView with_silent_after(Cache& cache, const FleetView& view, Duration patience);

// How an answer that is read from jobs may fall short.
struct Gaps {
  bool partial = false;  // The store is unreachable.
  bool damaged = false;
};

struct HistoryPage {
  std::vector<Return> runs;  // Real state runs, newest first, without payloads.
  bool more = false;         // Give the last jid as `after` for the next page.
  bool known = false;        // Whether there is such a minion.
  Gaps gaps;
};
// The runs whose jobs are stored, and the latest ones, which the minion's record remembers.
HistoryPage state_runs(Cache& cache, const std::string& minion, size_t limit,
                       const std::string& after = {});

// How one name of a state ended in one run.
struct StateEnding {
  std::string jid;
  Time time = 0;
  std::string id;
  std::string function;
  std::string name;
  std::string sls;
  std::string result;  // "ok", "pending", "changed" or "failed"
  std::string comment;
  std::string changes;  // msgpack
};
// Those of a run that changed or failed. None if its job has expired.
std::vector<StateEnding> notable_endings(Cache& cache, const Return& run, Gaps& gaps);

struct StateDifference {
  // kNotRun: the later run lacks it, but may have stopped early or left states out.
  enum class Kind { kAdded, kRemoved, kNotRun, kEnded };

  Kind kind = Kind::kEnded;
  std::optional<StateEnding> before;
  std::optional<StateEnding> after;
};

struct RunDifference {
  std::vector<std::string> jids;  // The earlier run's and the later's.
  std::vector<StateDifference> states;
  std::string obstacle;  // Why they cannot be compared, if so: a sentence.
  Gaps gaps;
};
// Between two runs; without `jids`, the latest highstate and the last good one before it.
RunDifference diff(Cache& cache, const std::string& minion, std::vector<std::string> jids = {});

struct SlowState {
  StateEnding example;
  double milliseconds = 0;  // The median.
  int64_t runs = 0;
  std::vector<std::string> minions;
};
// Over the last five runs and the latest highstate of each minion of `view`; the slowest first.
std::vector<SlowState> slowest_states(Cache& cache, const FleetView& view, Time since, Gaps& gaps);

// Takes a minion out of the listings until it next answers. With `states`, which are globs of ids
// or names, dismisses those failures and pending changes instead. Returns how many minions or
// states that concerned. Throws kInvalid for an unknown minion.
int64_t forget(Cache& cache, const std::string& minion,
               const std::vector<std::string>& states = {});

// Tells which minions' keys this master has accepted. One whose key it had before is retired.
void note_accepted_keys(Cache& cache, std::vector<std::string> minions);

// Brings the records up to date, for about `budget`. False if work is left. Upkeep does it too.
// Beside a shipper, give it a thread and a Cache of its own: on a distant store a step takes long.
bool follow(Cache& cache, Duration budget);

// For how long the oldest write that the follower has yet to fold has waited; 0 if there is none.
Duration follower_lag(Cache& cache);

}  // namespace jobcache
