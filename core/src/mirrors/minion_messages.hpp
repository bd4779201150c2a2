// `send: [minions]`. Whichever process follows the feed leaves each change in the store, in the
// inbox of every mirror that wants it. A master that has the mirror takes it from there.
#pragma once

#include "mirrors/subscription.hpp"

namespace jobcache {

// One bounded step for one of Options::mirrors. The shipper lets a chat's news gather for some
// seconds. Both throw kUnavailable in an outage.
Told tell_of_minions(Core& core, size_t mirror, bool as_shipper);

void count_untold_changes(Core& core, const Mirror& mirror, Untold& untold);

}  // namespace jobcache
