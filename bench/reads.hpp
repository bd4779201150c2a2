// Reads and listings, on a store that is filled alike for every backend.
#pragma once

#include "bench/bench.hpp"

namespace jobcache::bench {

// Gives a result for filling the store, and one for each kind of question.
std::vector<Result> measure_reads(const Options& options, const Settings& settings);

}  // namespace jobcache::bench
