// Looks after the bases. A pass checks the copies of each, and restores those that have rotted. It
// closes the bases that no return uses, and erases those of them that were closed before it began:
// a writer that used one later than that has learnt of it, and has stored its return without a
// base.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "bases/stored_base.hpp"
#include "expiry/progress.hpp"
#include "expiry/round.hpp"

namespace jobcache {

class BaseExpiry {
 public:
  // Works while the round has time, and always a little. True if nothing is left for now.
  bool advance(Round& round);

  // Whole passes, until no base is left that no return uses, however young.
  static void finish(Core& core);

  void save(ProgressWriter& out) const { out(rest_until_); }
  void restore(ProgressReader& in) { in(rest_until_); }

 private:
  struct Unused {             // As far as is known.
    bool was_closed = false;  // Before the search.
    // The starts of the jobs that are read before it is erased.
    Time first = 0;
    Position cursor = Position::oldest();
  };

  struct Pass {
    int64_t bases = 0;
    std::vector<uint64_t> unchecked;
    std::map<uint64_t, Unused> unused;
    Time not_before = 0;  // By steady_time().
    bool asked_digests = false;
  };

  // A base that is younger than `grace` is taken to be in use. The deadline is by steady_time().
  bool advance(Core& core, Duration grace, Time deadline);
  void check(Core& core, uint64_t id, Duration grace);
  bool ask_digests(Core& core, Time deadline);
  bool read_jobs_of_its_time(Core& core, uint64_t id, Time deadline);
  bool settle(Core& core);

  std::optional<Pass> pass_;
  Time rest_until_ = 0;
};

// For after jobs were erased: no base then holds a text that none of its returns has. The returns
// of a base that did are coded anew. False if damage in the store keeps such a base from going.
bool scrub_bases(Core& core);

}  // namespace jobcache
