#pragma once

#include <functional>
#include <jobcache/options.hpp>
#include <string>
#include <utility>
#include <vector>

namespace jobcache {

// Log lines that wait until their writer has let go of its lock. The host's callback may need a
// lock of its own, such as Python's, whose holder may be waiting for ours.
using LogLines = std::vector<std::pair<LogLevel, std::string>>;

inline void log(const Options& options, LogLevel level, const std::string& message) {
  if (options.log) options.log(level, message);
}

}  // namespace jobcache
