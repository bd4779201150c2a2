// Checks that every acknowledged return is in the store, byte for byte.
#pragma once

#include <jobcache/cache.hpp>

#include "bench/plan.hpp"

namespace jobcache::bench {

// Checks the next few of a writer's returns, short of number `end`, and notes that in its lane.
void read_back_some(Cache& cache, const Plan& plan, int64_t writer, int64_t end);

// Checks all that is still unchecked. Returns how many returns were lost, earlier ones included.
int64_t read_back(const Options& options, const Plan& plan, const Settings& settings);

}  // namespace jobcache::bench
