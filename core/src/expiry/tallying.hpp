// Keeps the tallies of large jobs up to date; see facts/tally.hpp.
#pragma once

#include "expiry/round.hpp"

namespace jobcache {

// The first pass goes through all jobs, and each later one through those that have since reached
// certain ages. So a round costs the same however many jobs are stored.
class Tallying {
 public:
  bool advance(Round& round);  // True when a pass has ended.

 private:
  std::vector<JobRange> left_;  // Of this pass.
  std::optional<Time> began_;
};

}  // namespace jobcache
