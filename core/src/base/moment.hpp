// A point in time as an operator gives it to --since and --until.
#pragma once

#include <jobcache/job.hpp>
#include <string_view>

namespace jobcache {

// "2h" (that long before `now`), an ISO date or time, or Salt's form. Anything else throws
// kInvalid, calling the argument `what`.
Time parse_moment(std::string_view text, Time now, std::string_view what);

}  // namespace jobcache
