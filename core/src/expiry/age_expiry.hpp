// Expiry by age in one space, arranged so that a round with nothing due reads next to nothing.
//
// A job is first examined when its start is older than the shortest retention: the front passes it.
// If it stays, and may fall due before the next sweep, it is queued. A sweep looks behind the front
// again, for what no queue can foresee: late writes, and jobs that arrived old. The digests spare
// it the jobs that a rule keeps longer. It also looks at those that a wrong clock has dated far
// ahead.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <utility>

#include "expiry/progress.hpp"
#include "expiry/round.hpp"

namespace jobcache {

class AgeExpiry {
 public:
  explicit AgeExpiry(Space space) : space_(space) {}

  // Works while the round has time, and always a little. True if nothing is left for now.
  bool advance(Round& round);

  void save(ProgressWriter& out) const;
  void restore(ProgressReader& in);

 private:
  Time next_sweep() const;
  void begin_sweep(Time now);
  bool sweep(Round& round);
  bool revisit(Round& round);
  bool walk(Round& round, Position& cursor, const Position& end);
  std::vector<Place> worth_reading(Round& round, std::span<const Place> places);
  int64_t examine(Round& round, const StoredJob& stored);
  void remember(Time time, const Position& position);

  Space space_;
  std::optional<Position> front_;
  std::optional<Position> sweep_;  // While one is under way,
  Position sweep_end_;             // up to where the front stood at its beginning.
  std::optional<Position> ahead_;  // Likewise, among the jobs dated far ahead.
  Time sweep_began_ = 0;
  Time last_sweep_began_ = 0;
  int64_t sweep_cost_ = 0;     // The facts that the next sweep would have to read.
  int64_t late_arrivals_ = 0;  // Jobs that arrived behind the front between the last two sweeps.
  std::set<std::pair<Time, Position>> queue_;
  Time first_forgotten_ = kNever;  // The earliest time that a full queue could not hold.
};

}  // namespace jobcache
