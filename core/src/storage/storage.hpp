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
#include "spool/backlog.hpp"
#include "store/store.hpp"

namespace jobcache {

struct Facts {
  std::vector<Fact> facts;
  bool partial = false;
  Losses losses;                     // All that the store could not read,
  std::vector<std::string> damaged;  // and the jobs that this concerns.
};

// Fills `read.damaged`. If the query asks for loss facts, adds those that a repair would store, so
// that the job's record shows the damage.
void mark_damaged_jobs(const ReadQuery& query, Facts& read);

struct Page {
  std::vector<Position> jobs;  // Fewer than the limit only at the end.
  bool partial = false;
};

class MirrorQueue;
class Spool;

// Safe across threads and forks. Reads merge the spool in, skip and log damaged facts, and throw
// kUnavailable when the store is down and the spool knows nothing of what was asked.
class Storage {
 public:
  explicit Storage(const Options& options);  // Which must outlive it.
  virtual ~Storage();

  // Also records the conflicts that the receipts show.
  std::vector<jobcache_receipt> put(std::span<const Fact> facts);

  virtual Facts read(const ReadQuery& query);  // Sorted by identity.
  virtual Page scan(const ScanQuery& query);
  // By key, then newest first, then by job, descending.
  virtual Facts history(const HistoryQuery& query);
  // For each job; 0 where that is not known, as in an outage or while the spool has a part of it.
  virtual std::vector<int64_t> count_returns(std::span<const std::string> jobs);
  // The store's feed; throws kUnavailable in an outage. Facts show in it once they are shipped.
  virtual FeedPage feed(std::string_view cursor, size_t limit = 10'000);
  // The facts of a space that wait in this master's spool. To miss none, ask before `feed`.
  virtual std::vector<FactId> unshipped(Space space);

  bool defers_writes();  // Whether a return would now go through the spool, the store being up.

  // Empties the store's spool, as Spool::drain. mirrors/ empties the others.
  DrainReport drain(Duration budget, bool as_shipper);
  void queue_rejected();
  Time shipped_until(Time now);  // All that this master received before then is in the store.
  // Those of `jobs` that have facts waiting for the store. Never touches the store.
  std::vector<std::string> spooled(Space space, std::span<const std::string> jobs);
  virtual std::vector<Backlog> backlogs();  // The store's first; none without a spool.

  // Runs `use` on the bare store, whatever is known of outages, while other threads wait. `use`
  // must not call this Storage, nor anything of the host's.
  virtual void with_store(const std::function<void(Store&)>& use);
  // Likewise on the store's spool, and on one of Options::mirrors. Both throw if it is read-only.
  void with_spool(const std::function<void(Spool&)>& use);
  void with_mirror(size_t index, const std::function<void(MirrorQueue&)>& use);

 protected:
  Storage() = default;  // For GrantedStorage. Each method that it does not override throws.

 private:
  struct Parts;
  struct PartsIfAny {
    PartsIfAny() = default;
    explicit PartsIfAny(std::shared_ptr<Parts> given) : parts(std::move(given)) {}
    Parts* operator->() const { return parts ? parts.get() : throw beyond_grant(); }

    std::shared_ptr<Parts> parts;
  };
  PartsIfAny parts_;
};

// Empty if the job is unknown; throws kUnavailable if only the store could tell.
std::optional<JobRecord> read_job(Storage& storage, std::string_view jid, Kinds kinds = kAllKinds);

// What stored losses and present damage mean beyond their own jobs.
Doubts read_doubts(Storage& storage);

Error unknown_job(std::string_view jid);
Error only_the_store_knows(std::string_view jid);

// Gives each of `returns`, which are of one job and sorted by minion, with its payload, reading a
// few megabytes at a time. Returns whether any read was partial.
bool with_payloads(Storage& storage, std::span<const Return> returns,
                   const std::function<void(Return&)>& each);

}  // namespace jobcache
