#pragma once

#include <jobcache/fleet.hpp>
#include <span>

namespace jobcache {

// Each of `minions` takes the place of the one of its name. `damaged` is never taken back.
void update_view(FleetView& view, std::span<const std::shared_ptr<const Minion>> minions);

// Its silence, if not answering for `patience` counts too.
std::optional<Since> silence_after(const Minion& minion, Duration patience, Time now);

}  // namespace jobcache
