// `send: [jobs]`. Each such mirror follows the store's feed from a place of its own.
#pragma once

#include "mirrors/subscription.hpp"

namespace jobcache {

// One bounded step for one of Options::mirrors. These all throw kUnavailable in an outage.
Told tell_of_jobs(Core& core, size_t mirror, Pace pace);

void count_untold_jobs(Core& core, const Mirror& mirror, Untold& untold);

// Those of the distinct `jids` that some master's mirror has yet to hear of, which must not expire.
std::vector<std::string> untold_jobs(Core& core, std::span<const std::string> jids);

}  // namespace jobcache
