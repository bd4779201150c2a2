// Erases the bases that no return uses. A pass reads every return's summary. It closes the bases
// that it did not meet, and erases those of them that were closed before it began: a writer that
// used one later than that has learnt of it, and has stored its return again without a base.
#pragma once

#include <map>
#include <optional>

#include "bases/stored_base.hpp"
#include "expiry/round.hpp"

namespace jobcache {

class BaseExpiry {
 public:
  // Works while the round has time, and always a little. True if nothing is left for now.
  bool advance(Round& round);

 private:
  struct Pass {
    std::map<uint64_t, bool> unmet;  // Whether each was closed at the beginning.
    Time not_before = 0;             // By steady_time().
    // A job's start only moves back, so going back in time misses none.
    Position cursor = Position::newest();
    int64_t facts = 0;
  };

  static Pass begin(Round& round);
  bool search(Round& round);
  bool settle(Round& round);

  std::optional<Pass> pass_;
  Time rest_until_ = 0;
};

}  // namespace jobcache
