// `send: [minions]`. Whichever process follows the feed leaves each change in the store, in the
// inbox of every mirror that wants it. A master that has the mirror takes it from there.
#pragma once

#include <set>

#include "mirrors/subscription.hpp"

namespace jobcache {

// These throw kUnavailable in an outage. `mirror` is one of Options::mirrors.
Told tell_of_minions(Core& core, size_t mirror, Pace pace);  // One bounded step.

// Call it when the mirror's queue has been emptied, so that other masters may take a turn.
void note_changes_sent(Core& core, size_t mirror);

void count_untold_changes(Core& core, const Mirror& mirror, Untold& untold);

// Takes the causes out of each waiting change that has words of these jobs.
void erase_from_changes(Core& core, const std::set<std::string>& jids);

}  // namespace jobcache
