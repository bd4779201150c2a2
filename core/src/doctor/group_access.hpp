#pragma once

#include <jobcache/setup.hpp>
#include <vector>

namespace jobcache {

// Whether the members of Options::group can reach the local store and the spool. Files get their
// group when they are made, so those from before the setting lack it.
std::vector<Diagnosis> check_group_access(const Options& options);

}  // namespace jobcache
