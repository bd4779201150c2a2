// A master's retention settings as the others compare them. Every master expires every job, so
// where they differ the strictest wins, which an operator must be told.
#pragma once

#include <jobcache/options.hpp>
#include <string>

namespace jobcache {

std::string policy_of(const Options& options);  // JSON.

}  // namespace jobcache
