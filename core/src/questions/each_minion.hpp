// The fleet for one question. Unlike a Fleet it keeps nothing, which takes half the time.
#pragma once

#include <functional>
#include <jobcache/fleet.hpp>

#include "facts/loss.hpp"
#include "fleet/current.hpp"

namespace jobcache {

enum class WhichMinions { kAll, kTroubled };  // The latter may give others too.

// Gives, by name, those that match one of `globs` and are not retired. Throws as Fleet::refresh.
Gaps for_each_minion(Core& core, std::vector<std::string> globs, WhichMinions wanted,
                     const std::function<void(Minion&)>& each);

std::string unknown_minion_text(std::string_view name);

// Whether damage may hide a run of the minion's that is newer than those known.
bool may_lack_a_run(const Minion& minion, const CurrentRecords& records, const Doubts& doubts);

}  // namespace jobcache
