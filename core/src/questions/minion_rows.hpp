// A minion and its troubles as msgpack maps, for `minions`, `states` and the messages about
// minions.
#pragma once

#include <jobcache/fleet.hpp>
#include <string>

#include "base/packer.hpp"

namespace jobcache {

std::string row_of(const Minion& minion, Time now);
void pack_trouble(MapPacker& row, const Trouble& trouble);  // What a row of `states` says of it.

}  // namespace jobcache
