// A site's own history as traffic.
#pragma once

#include "bench/traffic.hpp"

namespace jobcache::bench {

struct ReplayOrder {
  std::string source;  // These two are as `import` takes them.
  std::optional<std::string> from;
  bool scaled = false;  // To Site::minions. Otherwise the history has its own.
};

// Only reads the source. What is needed of it stays, redacted as the master would, in a file that
// has no name.
std::unique_ptr<Traffic> replayed_traffic(const Site& site, const ReplayOrder& order);

}  // namespace jobcache::bench
