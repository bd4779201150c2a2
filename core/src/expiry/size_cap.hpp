// Holds the store to max_size. A pass adds up sizes from the newest end to find where the cap is
// reached, then drops what is finished and older. Masters that do so at once find the same place,
// where subtracting an excess would have each of them drop it. The digests spare a pass all but the
// jobs near that place.
#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "expiry/progress.hpp"
#include "expiry/round.hpp"

namespace jobcache {

class SizeCap {
 public:
  // Works while the round has time, and always a little. True if nothing is left for now.
  // `is_expired` says that no job is left that is due by age.
  bool advance(Round& round, bool is_expired);

  void save(ProgressWriter& out) const;
  void restore(ProgressReader& in);

 private:
  struct Pass {
    Position cursor = Position::newest();
    bool measured = false;
    int64_t facts = 0;
    int64_t kept = 0;
    std::deque<std::pair<Position, int64_t>> oldest_kept;  // Finished ones, with their sizes.
    std::optional<Position> newest_dropped;
  };

  static std::optional<Pass> pass_needed(Round& round, bool is_expired);
  bool measure(Round& round);
  bool drop(Round& round);

  std::optional<Pass> pass_;
  Time rest_until_ = -1;
};

}  // namespace jobcache
