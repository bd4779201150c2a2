// Writers of every kind of job, with a reader and expiry beside them.
#pragma once

#include "bench/bench.hpp"

namespace jobcache::bench {

// Gives the writers', the reader's and expiry's results. A process that is killed is replaced.
std::vector<Result> measure_mixed(const Options& options, const Settings& settings);

}  // namespace jobcache::bench
