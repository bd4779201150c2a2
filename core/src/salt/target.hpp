// What a job's target tells of single minions.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

// The names that a list target holds, or the L@ terms of a compound one. Sorted.
std::vector<std::string> names_in_target(std::string_view type,
                                         std::span<const std::string> target);

// Those of them that the target is sure to match, but that are not in `listed`, which is sorted: a
// master leaves out the names that it has no key for.
std::vector<std::string> dropped_names(std::string_view type, std::span<const std::string> target,
                                       std::span<const std::string> listed);

}  // namespace jobcache
