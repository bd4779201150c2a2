// What stands behind a Cache, for the library's own functions.
#pragma once

#include <atomic>
#include <jobcache/cache.hpp>
#include <memory>

#include "base/units.hpp"
#include "storage/storage.hpp"

namespace jobcache {

struct ExpiryMemory;
struct KeptDigests;
struct LargeJobs;
struct SharedFleet;
struct SpareJids;

struct Core {
  explicit Core(Options given);

  Time now() const { return options.clock ? options.clock() : system_time(); }
  Stamp stamp() const { return {now(), options.master}; }

  // Storage::put, unless the configuration forbids storing.
  std::vector<jobcache_receipt> write(std::span<const Fact> facts);

  const Options options;
  const std::unique_ptr<Storage> owned_storage;  // A GrantedStorage, if there is a grant.
  Storage& storage = *owned_storage;

  std::atomic<Time> last_jid{0};
  // What one call leaves for the next. Taken by exchange, so that no lock is held.
  std::atomic<std::shared_ptr<SpareJids>> spare_jids;
  std::atomic<std::shared_ptr<ExpiryMemory>> expiry_memory;
  std::atomic<std::shared_ptr<SharedFleet>> fleet;
  std::atomic<std::shared_ptr<KeptDigests>> digests;
  std::shared_ptr<LargeJobs> large_jobs;  // Only a server has them.
};

}  // namespace jobcache
