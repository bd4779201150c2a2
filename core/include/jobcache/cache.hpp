// The job cache: storing jobs and reading them back.
//
//   jobcache::Cache cache({.url = "file:///var/cache/jobs"});
//   const std::string jid = cache.new_jid();
//   cache.save_load(jid, load, {{"web01", "web02"}});
//   cache.save_return(web01_return);
//
// Loads and returns are msgpack maps in the shapes that Salt uses. Any write may be repeated, by
// any master, in any order; once it has returned, every process sees it (while it waits in the
// spool, those of this master). Failures throw Error.
//
// An answer is `partial` when the store is unreachable and it comes from this master's spool alone.
// What neither can answer throws kUnavailable.
#pragma once

#include <functional>
#include <jobcache/error.hpp>
#include <jobcache/job.hpp>
#include <jobcache/options.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

struct Core;

const char* version();

struct Load {
  Job job;
  std::string payload;               // msgpack
  std::vector<std::string> minions;  // Sorted: all that any master or syndic expected.
  std::string end_time;              // As Salt wrote it; empty if it never did.
  bool partial = false;
};

struct DrainReport {
  int64_t drained = 0;       // Facts that reached the store or a mirror.
  int64_t rejected = 0;      // Facts that it refused, now set aside.
  bool finished = true;      // False if some still wait.
  bool out_of_time = false;  // More messages were being made; another call will get further.
};

// Safe to share between threads, and to keep using on both sides of a fork. Needs no clean-up
// before a process exits.
class Cache {
 public:
  // Loads the plugins. The store is reached on first use, and created by the first write.
  explicit Cache(Options options);
  Cache(Cache&& other) noexcept;
  Cache& operator=(Cache&& other) noexcept;
  ~Cache();

  // A jid that no other process of this store has drawn.
  std::string new_jid();

  // From now on this job's returns are not kept.
  void set_nocache(std::string_view jid);

  // With `minions`, a publish. Without: a load from salt-ssh, from a syndic, or that is a return.
  void save_load(std::string_view jid, std::string_view load,
                 const std::optional<std::vector<std::string>>& minions = std::nullopt);

  // Adds to the minions that should answer.
  void save_minions(std::string_view jid, const std::vector<std::string>& minions,
                    std::string_view syndic = {});

  // False if this minion's return was in the store already. A return over the size limit is stored
  // as a marker, and then kInvalid is thrown.
  bool save_return(std::string_view payload);

  // As one write. If any is malformed, none is stored.
  void save_returns(std::span<const std::string_view> payloads);

  // `text` is in Salt's form: "2026, Dec 25 08:45:01.661122".
  void save_end_time(std::string_view jid, std::string_view text);

  // Empty if the job is unknown.
  std::optional<Load> load(std::string_view jid);

  // Calls `each` with the returns of `minions` (all, if none), with payloads, in order of minion,
  // holding only a few megabytes of them at a time. `each` may use the cache. Returns whether the
  // answer is partial; throws kUnknownJob.
  bool returns(std::string_view jid, const std::vector<std::string>& minions,
               const std::function<void(Return&)>& each);

  // Moves spooled writes to the store and the mirrors, for about `budget` at most. Costs next to
  // nothing when none wait. Throws kUnavailable while the store is down.
  DrainReport drain(Duration budget);

  // Puts what the store or a mirror refused back into its spool, for the next drain.
  void queue_rejected();

  // One step of a shipper: drains the store's spool (destination 0) or one mirror's, and tells this
  // master's other processes that they may leave writes to this one. Call it several times a
  // second. Give each destination a thread and a Cache, and none can hold up another.
  DrainReport ship(size_t destination, Duration budget);
  size_t destinations() const;

  Core& core() { return *core_; }  // For the library's own use.

 private:
  std::unique_ptr<Core> core_;
};

}  // namespace jobcache
