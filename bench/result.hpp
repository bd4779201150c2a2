// What was measured.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/latency.hpp"

namespace jobcache::bench {

// The room that a store takes, as far as that can be told.
struct Footprint {
  std::optional<int64_t> bytes;
  std::optional<int64_t> inodes;
};

// One kind of operation, in one workload, on one store.
struct Result {
  std::string store;  // Its URL without the password.
  std::string workload;
  std::string operation;
  std::vector<int64_t> counts;  // Of returns, or else of calls, for each process.
  double seconds = 0;
  Latencies latencies;  // Of calls.
  std::optional<int64_t> bytes_per_return;
  std::optional<int64_t> inodes;  // That were added.
  int64_t idle_memory = 0;        // Bytes, of the largest process: before its first call,
  int64_t peak_memory = 0;        // and at most.
  int64_t retries = 0;            // Calls made again because the store was unreachable.
  int64_t restarts = 0;           // Processes that were killed, and replaced.
  int64_t lost = 0;               // Acknowledged returns that did not come back as written.

  int64_t count() const;
  double per_second() const;
  void set_growth(const Footprint& before, const Footprint& after);
};

std::string row_of(const Result& result);  // msgpack

}  // namespace jobcache::bench
