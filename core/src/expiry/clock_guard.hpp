// Keeps automatic expiry from erasing jobs because a clock is wrong.
#pragma once

#include <map>

#include "expiry/master_notes.hpp"

namespace jobcache {

class ClockGuard {
 public:
  // Once a round. Gives the reason while expiry must wait.
  std::optional<std::string> check(Core& core, const std::vector<MasterNote>& notes);

  void note_round(Time now);  // Before the store is asked, so that an outage looks like no jump.
  Time hold_until() const { return hold_until_; }  // For this master's note, which outlives this.

 private:
  void hold(Time now, std::string cause);

  Time last_round_ = 0;
  bool knows_last_round_ = false;
  Time hold_until_ = 0;
  std::string cause_ = "a clock jumped lately";
  std::map<std::string, Time> peers_;  // The time of each one's note.
};

}  // namespace jobcache
