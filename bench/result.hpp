// What was measured.
#pragma once

#include <cstdint>
#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/packer.hpp"
#include "bench/latency.hpp"

namespace jobcache::bench {

// The room that a store takes, as far as that can be told.
struct Footprint {
  std::optional<int64_t> bytes;
  std::optional<int64_t> inodes;
};

// How soon another process saw all of a job's returns.
struct Visibility {
  int64_t returns = 0;
  Duration burst = 0;             // From the first one's arrival to the last one's,
  std::optional<Duration> after;  // and until all were seen, if they were.
};

// What a store would make of a site's traffic.
struct Forecast {
  enum class Limit {
    kWrites,   // The workers cannot keep up in the long run.
    kBurst,    // At the peak a return waits past Salt's timeout.
    kFollower  // The records of the minions fall ever further behind.
  };

  int64_t minions = 0;
  bool in_memory = false;        // The store's room is no disk.
  int64_t log = 0;               // Bytes that its server needs besides, for a write-ahead log.
  Duration history = 0;          // On which it rests, for a replay.
  std::string objection;         // Why it does not hold. Empty if it does.
  double headroom = 0;           // How many times that load it could take,
  Limit limit = Limit::kWrites;  // until this gives out.
  std::optional<Visibility> highstate;
  Duration keep = 0;                     // The retention of the jobs that take the most room.
  std::optional<int64_t> bytes_per_day;  // Unless the store does not tell its size,
  std::optional<int64_t> room;           // nor this if some jobs are kept for ever.

  std::optional<int64_t> room_to_buy() const;  // With a margin.
};

// With an earlier run, whose figures these are.
struct Comparison {
  std::string store;
  double per_second = 0;
  double p99_ms = 0;
  std::optional<double> change;  // Of the rate: 0.5 is half as fast again.
  double noise = 0;              // The greatest change in that direction that chance would explain.
  bool beyond_noise = false;
};

// One kind of operation, in one workload, on one store.
struct Result {
  std::string store;  // Its URL without the password.
  std::string workload;
  std::string operation;
  std::vector<int64_t> counts;  // Of returns, or else of calls, for each process.
  double seconds = 0;
  Latencies latencies;  // Of calls.
  Pace pace;
  double held_up = 0;  // The share of their time for which its processes waited for a processor.
  std::optional<int64_t> bytes_per_return;
  std::optional<int64_t> inodes;  // That were added.
  int64_t idle_memory = 0;        // Bytes, of the largest process: before its first call,
  int64_t peak_memory = 0;        // and at most.
  int64_t retries = 0;            // Calls made again because the store was unreachable.
  int64_t restarts = 0;           // Processes that were killed, and replaced.
  int64_t lost = 0;               // Acknowledged returns that did not come back as written.
  std::optional<Forecast> forecast;
  std::optional<Comparison> compared;

  int64_t count() const;
  double per_second() const;
  bool is_sound() const { return lost == 0 && (!forecast || forecast->objection.empty()); }
  void set_growth(const Footprint& before, const Footprint& after);
};

MapPacker row_of(const Result& result);

}  // namespace jobcache::bench
