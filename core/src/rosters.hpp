// Records what the Salt extension learns of a job's minions beyond the master's own list.
#pragma once

#include <string_view>

#include "base/value.hpp"
#include "core.hpp"

namespace jobcache {

// `roster` is a map as roster_in() reads it. A batch whose list Salt has trimmed gives no minions,
// and gets those of its ping.
void save_roster(Core& core, std::string_view jid, Value roster);

// Closes this master's rosters that have awaited its syndics for `wait`, if the store has all that
// the master received in that time.
void close_rosters(Core& core, Duration wait);

}  // namespace jobcache
