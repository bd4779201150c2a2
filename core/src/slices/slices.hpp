// What upkeep and the questions ask of the digests. Each answer is as true as one made by reading
// every job, whether or not upkeep has run.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "core.hpp"
#include "slices/tree.hpp"

namespace jobcache {

// Brings the stored digests up to date. False if `budget` did not suffice; the next call goes on.
bool keep_slices(Core& core, Duration budget);

// All the bases that stored returns need. Nothing if `budget` did not suffice to find out, or if
// something could not be read, which may need any base.
std::optional<std::set<uint64_t>> bases_in_use(Core& core, Duration budget);

// Which jobs of a class are wanted: those that started by then. INT64_MIN wants none.
using LatestStart = std::function<Time(const JobClass&)>;

// Gives, newest first, stretches of starts that together hold every wanted job between the two
// times. Both ends are included. Returns false once `each` has.
bool for_each_stretch(SliceTree& tree, Time since, Time until, const LatestStart& latest_wanted,
                      const std::function<bool(Time first, Time last)>& each);

}  // namespace jobcache
