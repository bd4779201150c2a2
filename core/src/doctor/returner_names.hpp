#pragma once

#include <jobcache/setup.hpp>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

// Warns of each name in `event_return`, or of a returner:// mirror, that no returner seems to have.
// Only Salt's loader could be sure.
std::vector<Diagnosis> check_returner_names(const Options& options, Value config);

}  // namespace jobcache
