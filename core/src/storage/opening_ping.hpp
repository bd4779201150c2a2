// Salt opens a batch with a test.ping of its whole target, and leaves out of the batch whoever
// missed it. So only that ping's roster names the dead.
#pragma once

#include <optional>

#include "storage/storage.hpp"

namespace jobcache {

// From a ping to the first slice. If some are dead, Salt waits out the user's timeout.
inline constexpr Duration kAfterShortPing = kHour;

bool is_ping(const Job& job);

// The last ping of a batch's target before its first slice, or before `now` if it has none yet.
std::optional<JobRecord> opening_ping(Storage& storage, const Job& batch, Time now);

}  // namespace jobcache
