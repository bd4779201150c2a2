// The large jobs that a server keeps in memory, so that a listing, a chart or the store's figures
// need not read a job of the whole fleet again after each of its returns.
#pragma once

#include <map>
#include <span>
#include <string>

#include "core.hpp"
#include "slices/tree.hpp"

namespace jobcache {

struct LargeJob {
  JobRecord outline;  // See FollowedJob.
  Digest digest;      // Its counts are true. Its class, bases and sizes may be minutes behind.
};

// Those of `jids` that are large, as they are now. None unless remember_large_jobs() was called.
std::map<std::string, LargeJob> large_jobs_among(Core& core, std::vector<std::string> jids);

// For a tree that is never saved.
SliceTree::Digests digests_of_large_jobs(Core& core);

}  // namespace jobcache
