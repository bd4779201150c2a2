// Whether a store will hold a site's traffic, and in how much room.
#pragma once

#include "bench/traffic.hpp"

namespace jobcache::bench {

// Borrows an empty store as run() does. Gives the result of the traffic at its pace, which has the
// Forecast, and that of the same flat out.
std::vector<Result> assess(const Options& options, const Site& site, const Traffic& traffic);

}  // namespace jobcache::bench
