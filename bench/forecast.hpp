// Whether a store will hold a site's traffic, and in how much room.
#pragma once

#include "bench/traffic.hpp"

namespace jobcache::bench {

// Borrows an empty store as run() does. Gives the result of the traffic at its pace, with the
// Forecast. Nothing if it is interrupted.
std::optional<Result> assess(const Options& options, const Site& site, const Traffic& traffic);

}  // namespace jobcache::bench
