#pragma once

#include "core.hpp"

namespace jobcache {

// Storage::backlogs, in which a mirror's also counts the messages that are due but not yet queued.
std::vector<Backlog> backlogs_with_untold(Core& core);

}  // namespace jobcache
