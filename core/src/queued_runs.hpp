// Salt 3007.14, and some other releases, give a state run that had to queue a new jid, drawn by the
// minion as it queues it. This finds the job that was published.
#pragma once

#include <string_view>

#include "core.hpp"

namespace jobcache {

// For the first return of a jid, just stored. If one published job fits, that gets a copy of the
// return; if several do, each gets a note. Does nothing while the store is down.
void link_queued_run(Core& core, const Return& outcome, std::string_view payload, Stamp stamp);

}  // namespace jobcache
