// A minion is silent only if the masters that would have heard it were delivering. So each master
// notes in the store how far it has shipped its spool, and time passes for a minion only that far.
#pragma once

#include <jobcache/options.hpp>
#include <map>
#include <string>

#include "fleet/record.hpp"

namespace jobcache {

struct MasterProgress {
  Time shipped_until = 0;  // All that it received before then is in the store.
  Time missed = 0;         // When a follower found that it had fallen behind, if it has.
  Time awaited = 0;        // If set, a minion falls silent once it has shipped so far.

  bool operator==(const MasterProgress&) const = default;
};
using Masters = std::map<std::string, MasterProgress>;

// Notes how far this master has shipped, and who has fallen behind. True if that was awaited.
bool note_progress(Masters& masters, const Options& options, Time shipped_until, Time now);

struct Hearing {
  Time until = 0;       // Whatever the minion said before then has arrived.
  std::string slowest;  // The master that keeps `until` before now, if one does,
  Time given_up = 0;    // and when it will no longer be waited for.
  std::string unheard;  // The master of the minion's last answer, if it was given up.
};

// A master that is cut off looks like one that is dead, so it is waited for `abandon_after`. Read
// `masters` before the feed. This master's own spool is left to the caller.
Hearing hearing_of(const MinionRecord& record, const Masters& masters, const Options& options,
                   Time now);

}  // namespace jobcache
