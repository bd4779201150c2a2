// All that a cache writes to and reads from: the store, its spool, and the mirrors.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "facts/job_record.hpp"
#include "store/store.hpp"

namespace jobcache {

struct Facts {
  std::vector<Fact> facts;
  bool partial = false;
  std::vector<std::string> damaged;  // The job of each fact that was skipped.
};

struct Page {
  std::vector<Position> jobs;  // Fewer than the limit only at the end.
  bool partial = false;
};

struct Backlog {
  std::string store;  // Its URL without the password.
  bool mirror = false;
  std::string outage;  // The cause, while the store is held to be down.
  bool has_shipper = false;
  int64_t facts = 0;
  int64_t bytes = 0;
  std::optional<Time> oldest;
  int64_t rejected = 0;      // Facts set aside,
  std::string rejected_url;  // in this file store.
};

// A job whose end a mirror is to be told of.
struct WatchedJob {
  std::string jid;
  uint64_t id = 0;  // Tells this mark from any other master's.
  Time since = 0;
  Time due = 0;  // To be looked at. One that lies far ahead was set by a wrong clock.

  bool is_due(Time now) const { return due <= now || due > now + kHour; }
};

struct WatchedJobs {
  std::vector<WatchedJob> jobs;
  std::vector<std::string> files;
  const Mirror* mirror = nullptr;
  std::string mirror_id;
};

// Safe across threads and forks. Reads merge the spool in, skip and log damaged facts, and throw
// kUnavailable when the store is down and the spool knows nothing of what was asked.
class Storage {
 public:
  explicit Storage(const Options& options);  // Which must outlive it.
  ~Storage();

  // Also records the conflicts that the receipts show.
  std::vector<jobcache_receipt> put(std::span<const Fact> facts);

  Facts read(const ReadQuery& query);  // Sorted by identity.
  Page scan(const ScanQuery& query);
  Facts history(const HistoryQuery& query);  // By key, then newest first, then by job, descending.
  // For each job; 0 where that is not known, as in an outage or while the spool has a part of it.
  std::vector<int64_t> count_returns(std::span<const std::string> jobs);
  // The store's feed; throws kUnavailable in an outage. Facts show in it once they are shipped.
  FeedPage feed(std::string_view cursor, size_t limit = 10'000);
  // The facts of a space that wait in this master's spool. To miss none, ask before `feed`.
  std::vector<FactId> unshipped(Space space);

  bool defers_writes();  // Whether a return would now go through the spool, the store being up.

  DrainReport drain(Duration budget);
  DrainReport ship(size_t destination, Duration budget);  // As Cache::ship.
  void queue_rejected();
  size_t destinations() const;
  // As WatchList::take and replace. `messages` join the mirror's queue first.
  WatchedJobs watched_jobs(size_t destination, bool as_shipper, Time now);
  void replace_watched_jobs(size_t destination, const WatchedJobs& taken,
                            std::span<const WatchedJob> by, std::span<const Fact> messages);
  Time shipped_until(Time now);  // All that this master received before then is in the store.
  // Those of `jobs` that have facts waiting for the store. Never touches the store.
  std::vector<std::string> spooled(Space space, std::span<const std::string> jobs);
  std::vector<Backlog> backlogs();  // The store's first; none without a spool.

  // Runs `use` on the bare store, whatever is known of outages, while other threads wait. `use`
  // must not call this Storage, nor anything of the host's.
  void with_store(const std::function<void(Store&)>& use);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The records of `jids` that exist, in the order given.
std::vector<JobRecord> read_jobs(Storage& storage, std::span<const std::string> jids,
                                 Kinds kinds = kAllKinds);

// Empty if the job is unknown; throws kUnavailable if only the store could tell.
std::optional<JobRecord> read_job(Storage& storage, std::string_view jid, Kinds kinds = kAllKinds);

Error unknown_job(std::string_view jid);
Error only_the_store_knows(std::string_view jid);

// Gives each of `returns`, which are of one job and sorted by minion, with its payload, reading a
// few megabytes at a time. Returns whether any read was partial.
bool with_payloads(Storage& storage, std::span<const Return> returns,
                   const std::function<void(Return&)>& each);

}  // namespace jobcache
