// Keeping the cache small: expiry, and what takes the room. docs/retention.md gives the rules.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <optional>
#include <string>
#include <vector>

namespace jobcache {

struct ExpiredJob {
  Job job;             // Just the jid and the start if it has no load.
  Time updated = 0;    // Its newest write.
  std::string reason;  // "rule 2" (the first is 1), "keep" for the fallback, or "max_size".
  Duration keep = 0;   // The retention that it outlived; 0 for max_size.
};

struct ExpiryOrder {
  std::optional<Duration> keep;  // In place of Options::keep. The rules still come first.
  bool dry_run = false;          // Tell what would go, and change nothing.
  std::function<void(const ExpiredJob&)> each;
  std::string forget_master;  // One that is gone for good: no job waits for its spool any longer.
};

struct ExpiryReport {
  int64_t jobs = 0;
  int64_t events = 0;
  int64_t size = 0;  // As Stats::size counts it.
};

// Erases all that is due or over Options::max_size, and gives the room back. Safe beside writers
// and other expiry. Throws kInvalid if no retention is set or the options have problems.
ExpiryReport expire(Cache& cache, const ExpiryOrder& order = {});

inline constexpr Duration kUpkeepBudget = 10 * kSecond;

// What a master does every minute: drains the spool, then expires, for about `budget` in all. The
// next call goes on from there. It counts only time that has surely passed, while expire() trusts
// the clock. It logs what goes wrong, and never throws. False if work is left.
bool upkeep(Cache& cache, Duration budget = kUpkeepBudget);

struct FunctionStats {
  std::string function;  // Several are joined by commas; empty for jobs without a load.
  int64_t jobs = 0;
  int64_t returns = 0;
  int64_t size = 0;
};

struct SpoolStats {
  std::string store;  // The URL that it waits for, without its password.
  bool mirror = false;
  int64_t facts = 0;
  int64_t bytes = 0;
  std::optional<Duration> age;  // Of the oldest write that waits.
  int64_t rejected = 0;
  bool has_shipper = false;   // An engine or `drain --follow` is at work on it.
  std::string outage;         // The cause, while the store is held to be down.
  int64_t cap = 0;            // Of `bytes`.
  int64_t outcomes_only = 0;  // Returns that came near the cap, and lost their payloads.
};

struct MasterPolicy {
  std::string master;
  std::string policy;  // Its retention settings, as JSON.
};

struct Stats {
  int64_t jobs = 0;
  int64_t returns = 0;
  int64_t events = 0;
  int64_t conflicts = 0;      // Differing repeats of a return, and reused jids.
  int64_t payload_bytes = 0;  // Before compression.
  int64_t stored_bytes = 0;   // After it, with keys and summaries.
  int64_t size = 0;           // What max_size caps: stored_bytes, and an allowance for each fact.
  std::optional<int64_t> backend_bytes;  // The room that the backend says it takes.
  std::optional<Time> oldest;            // The start of the oldest job.
  std::vector<FunctionStats> functions;  // The ten largest, largest first.
  std::vector<SpoolStats> spools;
  std::vector<MasterPolicy> policies;  // Of the masters that lately ran upkeep.
  bool policies_differ = false;
  bool partial = false;       // The store is unreachable: only `spools` is filled.
  Duration follower_lag = 0;  // See fleet.hpp.
};

// Goes by the digests that upkeep keeps, and reads only what has changed since.
Stats stats(Cache& cache);

}  // namespace jobcache
