// What a step tells of each minion, and how that is folded into its record. The follower and the
// questions both go through here.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core.hpp"
#include "fleet/record.hpp"
#include "fleet/steps.hpp"

namespace jobcache {

class News {
 public:
  using Wanted = std::function<bool(const std::string& minion)>;
  // Called after each answer that was folded in, and without one after a kill and after the jobs
  // that were sent.
  using Folded = std::function<void(Time time, const std::string& jid, const Return* answer)>;

  // Reads the payloads that will be needed. `core` must outlive it.
  News(Core& core, const Step& step, const Wanted& wanted = {});

  std::vector<std::string> minions() const;  // Sorted.
  void fold(const std::string& minion, MinionRecord& record, const Folded& folded = {});
  void fold_again(const Return& answer, MinionRecord& record);  // One that Folded was given.
  // As merge(), with the states of listed runs from the store.
  void merge_into(MinionRecord& record, MinionRecord other);

  bool partial() const { return partial_; }
  // The jobs that could not be read whole, each with the time of its newest fact.
  const std::map<std::string, Time>& damaged() const { return damaged_; }

 private:
  struct Answer {
    Return outcome;
    const Job* job = nullptr;
  };
  // A job as it was sent to the minions of one roster.
  struct Call {
    Occurrence occurrence;
    bool is_job = false;    // More than Salt's bookkeeping.
    bool is_probe = false;  // A minion answers it at once.
    std::string master;     // Set if the roster shows that this master has their keys.
  };
  struct OfMinion {
    std::vector<Answer> answers;
    std::vector<const Call*> calls;
    std::vector<KillNote> kills;
    bool is_syndic = false;
  };

  void add_job(std::span<const Fact> facts, const Wanted& wanted);
  void add_roster(const Fact& fact, const JobRecord& record, bool is_publish, const Wanted& wanted);
  void add_kill(const Fact& fact, const Wanted& wanted);
  void read_payloads(const Step& step);
  std::string payload(const Return& answer);
  void fold_answer(const Answer& answer, MinionRecord& record);
  std::vector<StateMark> states_of(const Return& run);
  bool came_too_late(const KillNote& kill, const std::string& minion);

  Core& core_;
  Time now_;
  std::deque<Job> jobs_;
  std::deque<Call> calls_;
  std::map<std::string, OfMinion> minions_;
  std::vector<Fact> payloads_;  // Sorted by identity, and still compressed.
  std::map<std::string, Time> damaged_;
  bool partial_ = false;
};

}  // namespace jobcache
