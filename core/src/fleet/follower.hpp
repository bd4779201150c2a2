// The follower folds what is new in the store into the minions' records, and keeps its place there.
// Any process may do so at any time: two at once, or a kill, cost only time.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core.hpp"
#include "fleet/condition.hpp"
#include "fleet/steps.hpp"

namespace jobcache {

// Takes at least one step, and more until it has caught up or `budget` is spent. False if work is
// left. Throws kUnavailable while the store is down. A store without a feed is scanned once a
// minute at most, if the follower `may_rest`.
bool follow(Core& core, Duration budget, bool may_rest = true);
void follow_to_the_end(Core& core);  // However long it takes, and with a scan if one is needed.

// Follows until these jobs are folded, as they are now. Throws if the store refuses the records.
void fold_jobs(Core& core, std::span<const std::string> jids);

// Core::write for an import. No change that these facts cause is told, and minions' records among
// them are merged into the store's.
std::vector<jobcache_receipt> write_history(Core& core, std::span<const Fact> facts);

// Runs a repair of the store. Records that it drops are made again from the jobs that are left, and
// those minions are in doubt until their next highstate.
// `repair` says whether it mended the store. Jobs may then have come back, so all are read again.
void around_repair(Core& core, const std::function<bool()>& repair);

// Takes what these jobs' returns said out of the records. A state that failed still fails, without
// its words, and without its id unless another run gave that too. Returns how many states changed.
int64_t erase_words(Core& core, std::span<const std::string> jids, bool dry_run = false);

}  // namespace jobcache
