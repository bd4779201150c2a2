// Streams the jobs that pass a filter.
#pragma once

#include <functional>
#include <jobcache/questions.hpp>

#include "storage/storage.hpp"

namespace jobcache {

using JobTest = std::function<bool(const JobRecord&)>;

struct Window {
  Position after = Position::newest();
  size_t limit = 0;              // 0: no limit.
  std::function<bool()> enough;  // Asked after each job, if it is set.
  JobTest test;                  // A last condition, if it is set.
  Core* tallies_from = nullptr;  // If it is set, a record may have a tally in place of its returns.
};

// Gives each matching job's record, without payloads, newest first, holding only a few at a time.
// `each` may use the storage. Returns whether the answer is partial.
bool for_each_job(Storage& storage, const JobFilter& filter, const Window& window,
                  const std::function<void(JobRecord&)>& each);

// As jobs(), with a last condition.
bool jobs_passing(Cache& cache, const JobsQuery& query, const JobTest& test,
                  const std::function<void(const ListedJob&)>& each);

}  // namespace jobcache
