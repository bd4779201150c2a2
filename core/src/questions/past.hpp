// Minions' state runs, newest first, read only as far back as a question needs.
#pragma once

#include <functional>
#include <jobcache/ask.hpp>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core.hpp"
#include "salt/state_marks.hpp"

namespace jobcache {

struct PastRun {
  Return outcome;                // Without its payload.
  std::vector<StateMark> marks;  // Those that are known so far.
  bool is_read = false;          // Then every state has a mark, if the payload had any.
  std::string left_out;          // See states_left_out.

  bool is_dry() const { return outcome.kind == RunKind::kDry; }
  bool is_highstate() const { return outcome.kind == RunKind::kHighstate; }
  bool is_good_highstate() const { return is_highstate() && outcome.succeeded; }
  bool lists_states() const;  // It rendered, and its payload is kept.
  // A state that it does not list no longer applies to the minion.
  bool is_whole() const { return is_highstate() && left_out.empty() && !is_unexplained(); }
  bool is_unexplained() const { return !outcome.succeeded && !lists_states(); }
  bool clears_every_failure() const { return is_whole() && outcome.succeeded; }
};

struct Past {
  std::string minion;
  std::optional<Return> last_answer;  // To any job.
  // Highstates, runs of some states, and dry runs. A minion does one at a time, so they are in the
  // order of their returns; but those that are dated in the future come last.
  std::vector<PastRun> runs;

  PastRun* last_highstate();
};

// Consecutive runs, of those that have a state, in which it ended alike.
struct Streak {
  StateId state = 0;
  PastRun* newest = nullptr;
  PastRun* oldest = nullptr;
  int64_t runs = 0;
};

struct PastQuery {
  std::vector<std::string> minions;  // Globs; none means all.
  bool literal = false;              // They are no globs.
  Time since = 0;
  std::function<bool(Past&)> enough;  // Asked after each run that is added.
  bool dry_runs = false;
};

class PastReader {
 public:
  PastReader(Core& core, const Reply& reply) : core_(core), reply_(reply) {}

  // Gives each minion that ever answered, in no order.
  void read(const PastQuery& query, const std::function<void(Past&)>& each);

  // The states that ended so in the newest run that has them.
  std::vector<Streak> streaks(Past& past, StateResult result);

  // With its payload, and judged as today. Nothing if it is gone or damaged.
  std::optional<Return> whole(const std::string& jid, const std::string& minion);

  Facts history(const HistoryQuery& query);
  std::vector<JobRecord> loads(std::span<const std::string> jids);
  Exit exit_status() const;

 private:
  struct Search;
  struct Asked {
    RunKind kind = RunKind::kOther;
    std::string left_out;
    std::vector<std::string> functions;
    bool nocache = false;
  };

  void look_at(const PastQuery& query, std::span<const std::string> minions, size_t depth,
               std::map<std::string, Search>& searches);
  void choose_runs(const PastQuery& query, std::span<const Fact> facts, size_t depth,
                   Search& search) const;
  void add_runs(const PastQuery& query, Search& search);
  std::set<StateId> states_with(PastRun& run, StateResult result);
  bool has_state(PastRun& run, StateId state);
  void read_marks(PastRun& run);

  Core& core_;
  const Reply& reply_;
  std::map<std::string, Asked> jobs_;  // Those of the runs in hand.
  bool partial_ = false;
  bool damaged_ = false;
};

}  // namespace jobcache
