// The plugin ABI's put, as calls of the function jobcache.put.
#pragma once

#include "database.hpp"

namespace jobcache::postgres {

// Each job in a transaction takes a place in the server's shared table of locks, which by default
// has 64 for each connection that it allows.
constexpr size_t kMostJobsAtOnce = 64;

void put(Database& database, plugin::Call& call, std::span<const jobcache_fact> facts,
         std::span<jobcache_receipt> receipts);

}  // namespace jobcache::postgres
