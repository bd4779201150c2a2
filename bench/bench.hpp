// Measures a store with seeded workloads. docs/bench.md describes them.
#pragma once

#include <functional>
#include <jobcache/options.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/result.hpp"

namespace jobcache::bench {

enum class Workload { kPing, kHighstate, kScheduled, kReads, kMixed };

std::string_view name_of(Workload workload);
Workload workload_named(std::string_view name);  // Throws kInvalid.
std::vector<Workload> all_workloads();

// `total` is 0 where it is not known.
using Progress = std::function<void(std::string_view label, int64_t done, int64_t total)>;

inline constexpr int64_t kMostWriters = 1000;
inline constexpr int64_t kMostMinions = 1'000'000;

// These throw kInvalid.
void check_range(std::string_view option, int64_t value, int64_t most);
void check_duration(Duration duration);

struct Settings {
  int64_t writers = 2;
  int64_t minions = 1000;
  int64_t batch = 1;                // Returns in one write.
  Duration duration = 3 * kSecond;  // Of each workload.
  std::optional<int64_t> returns;   // Writing ends sooner once there are this many.
  Progress progress = [](std::string_view, int64_t, int64_t) {};

  void check() const;  // Throws kInvalid.
};

// Throws kInvalid unless this is a store, not a sink, and holds nothing.
void require_empty_store(const Options& options);

// Runs the workloads on an empty store, and erases what they wrote however they end. SIGINT and
// SIGTERM end them early, and take their usual course after that.
void run(const Options& options, const Settings& settings, std::vector<Workload> workloads,
         const std::function<void(const Result&)>& each);

}  // namespace jobcache::bench
