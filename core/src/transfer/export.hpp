#pragma once

#include <functional>
#include <jobcache/questions.hpp>
#include <string>

#include "transfer/importer.hpp"

namespace jobcache {

// Gives the store as lines that an import takes, oldest job first: the jobs that pass the filter,
// with Salt's probes, and then the events, unless the filter asks for more than a span of time.
void export_history(const Options& options, JobFilter filter,
                    const std::function<void(const std::string& line)>& each,
                    const OnSkip& skipped);

}  // namespace jobcache
