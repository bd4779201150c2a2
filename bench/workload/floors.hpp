// The least that each store can do with a return: keep its bytes, with no index, no compression
// and no check for a repeat.
#pragma once

#include <memory>
#include <string>

#include "bench/writing.hpp"

namespace jobcache::bench {

// For a file, sqlite, postgresql or redis URL, at which nothing else may be kept.
std::unique_ptr<Target> floor_target(const std::string& url);

}  // namespace jobcache::bench
