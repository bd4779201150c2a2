// Takes some facts out of all the copies that a master has made, for `jobcache erase`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core.hpp"

namespace jobcache {

struct ErasedCopies {
  int64_t spooled = 0;                 // Facts and messages that waited in a queue.
  std::vector<std::string> mirrors;    // The names of the stores that `erase_in` went through.
  std::vector<std::string> unreached;  // A phrase for each place that may still hold a copy.
  bool failed = false;                 // Another try may reach one of them.
};

// Overwrites each fact that `concerns` picks in this master's queues, the mirrors' too, whether it
// waits or was shipped. It sees facts with their payloads; a message about a job or a minion has
// the jid as its `job`. `erase_in` is then run on each mirror that is a store, and on what was set
// aside. Both run as Storage::with_store's `use` does. With `dry_run` no queue changes, and
// `erase_in` must change nothing either.
//
// Call it before erasing in the store, or the shipper may bring a job back.
ErasedCopies erase_copies(Core& core, const std::function<bool(const Fact&)>& concerns,
                          const std::function<void(Store&)>& erase_in, bool dry_run);

}  // namespace jobcache
