#pragma once

#include "core.hpp"

namespace jobcache {

// As Cache::drain, but what is held back on purpose stays held.
DrainReport drain_in_upkeep(Cache& cache, Duration budget);

// Storage::backlogs, in which a mirror's also counts the messages that are due but not yet queued.
std::vector<Backlog> backlogs_with_untold(Core& core);

}  // namespace jobcache
