// Each master notes its retention settings in the store. Every master expires every job, so where
// they differ the strictest wins, which an operator must be told.
#pragma once

#include <jobcache/upkeep.hpp>
#include <vector>

#include "core.hpp"

namespace jobcache {

// Of the masters that lately ran upkeep, sorted by master.
std::vector<MasterPolicy> noted_policies(Core& core);

// Erases stale notes, and all of them once the store holds nothing else.
void clear_old_notes(Core& core);

// That, and keeps this master's note fresh. Returns the other masters whose policy differs.
std::vector<std::string> note_policy(Core& core);

}  // namespace jobcache
