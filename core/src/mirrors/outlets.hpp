// The far end of a mirror's queue.
#pragma once

#include "storage/mirror_queue.hpp"

namespace jobcache {

// Loads a mirror's plugin into `store`, and reaches nothing yet. Throws kInvalid, leaving it empty,
// if the mirror's settings are wrong.
void load_mirror(const Mirror& mirror, const Options& options, LogLines& log,
                 std::optional<Store>& store);

// Loads it on first use.
Outlet& outlet_of(MirrorQueue& mirror, const Options& options);

}  // namespace jobcache
