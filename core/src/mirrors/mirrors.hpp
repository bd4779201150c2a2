// Copies what a master writes to its mirrors.
#pragma once

#include "storage/destination.hpp"

namespace jobcache {

// How far some facts have come when the mirrors hear of them. kShipped: stored, from the queue.
enum class Stage { kStored, kQueued, kShipped };

// Never throws; what goes wrong is logged. `deadline` is a steady_time().
void copy_to_mirror(Destination& mirror, std::span<const Fact> facts,
                    std::span<const jobcache_receipt> receipts, Stage stage, Time deadline,
                    LogLines& log);

}  // namespace jobcache
