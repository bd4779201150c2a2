#pragma once

#include <functional>
#include <jobcache/questions.hpp>
#include <string_view>

#include "transfer/importer.hpp"

namespace jobcache {

struct Core;

// Gives the store as lines that an import takes, oldest job first: the jobs that pass the filter,
// with Salt's probes. Events follow, unless the filter asks for more than a span of time. Minions'
// records come last, if it asks for nothing.
void export_history(Core& core, JobFilter filter, const std::function<void(std::string_view)>& each,
                    const OnSkip& skipped);

}  // namespace jobcache
