// Expiry and stats as msgpack, for jobcache_ask and the command's JSON alike.
#pragma once

#include <jobcache/upkeep.hpp>
#include <string>

#include "base/packer.hpp"

namespace jobcache {

std::string row_of(const ExpiredJob& expired);
std::string row_of(const ExpiryReport& report, bool dry_run);
std::string row_of(const Stats& stats);

void pack_seconds(Packer& packer, Duration duration);  // An integer where that is exact.

}  // namespace jobcache
