// Takes jobs out of everything that a master can reach, as when a secret got into one.
#pragma once

#include <jobcache/cache.hpp>
#include <string>
#include <vector>

namespace jobcache {

struct ErasureReport {
  std::vector<std::string> jobs;     // Those that were named and found.
  std::vector<std::string> related;  // Jobs that repeat their text, such as Salt's find_job probes.
  std::vector<std::string> unknown;  // Named, but not in the store. Their copies are still sought.
  int64_t events = 0;
  int64_t spooled = 0;                 // Records that waited in this master's queues.
  std::vector<std::string> mirrors;    // The stores among them, which were cleared too.
  std::vector<std::string> unreached;  // A phrase for each place that may still hold a copy.
  bool partial = false;                // A store could not be reached, so it must be run again.
};

// Erases the jobs, their events and what was derived from their text. Safe beside writers, and safe
// to repeat. With `dry_run` it changes nothing.
ErasureReport erase_jobs(Cache& cache, const std::vector<std::string>& jids, bool dry_run = false);

}  // namespace jobcache
