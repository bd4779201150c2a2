// For a program that shows the store live.
#pragma once

#include <jobcache/questions.hpp>
#include <memory>
#include <string>

namespace jobcache {

struct ChangeMark {
  std::string cursor;  // Of the store's feed.
  size_t unshipped = 0;
};

// Whether jobs or events may have changed since `mark`, which it moves to the present. True for a
// new mark, and always for a store without a feed. Throws kUnavailable in an outage.
bool has_changed(Cache& cache, ChangeMark& mark);

// From now on the cache keeps the counts of large jobs in memory, 50 MB at most, and brings them up
// to date from the feed. Listings, outcomes and stats then read only what is new in such a job.
// Call it before threads share the cache.
void remember_large_jobs(Cache& cache);

// One job or run, as status() and summary() tell it, but read once and then only where it changes.
// For one thread at a time. `cache` must outlive it.
class JobWatch {
 public:
  JobWatch(Cache& cache, StatusQuery query);  // Of its first jid.
  ~JobWatch();

  // Calls none of these if nothing is new. Throws as summary() does.
  struct Reader {
    std::function<void(Status)> whole;  // It replaces all that was told before.
    // Only its verdict is of the whole job. Its lists have the minions that have answered since.
    std::function<void(Status)> more;
    std::function<void(const ResultGroup&)> group;  // Of the minions that were just told of.
  };
  bool catch_up(const Reader& reader);  // Returns whether the results are partial.

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// As retry(), for the status that `query` gave.
Retry retry(Cache& cache, const StatusQuery& query, const Status& status);

}  // namespace jobcache
