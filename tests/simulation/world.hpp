// What the simulated masters live in: time that passes only when it is told to, and a real `file`
// store behind links that fail. simulated://N is that store as master N reaches it.
#pragma once

#include <array>
#include <functional>
#include <jobcache/job.hpp>
#include <random>
#include <string>

namespace jobcache::simulation {

inline constexpr int kMasters = 3;
inline constexpr size_t kTooLargeForTheStore = 1 << 20;

// Thrown from a write to the store or the spool, before or after it took effect. The core does not
// catch it, so the process's work ends there.
struct Killed {};

enum class Link { kGood, kSlow, kVerySlow, kRefusing, kFrozen, kFull, kRejecting, kLosingReplies };

// A fault, put in to show that the simulation finds it.
enum class OldFault {
  kNone,
  kMastersAreUnknown,
  kLargeFactLooksLikeOutage,
  kPutIgnoresGuard,
  kBasesLookOpen
};

struct World {
  World(uint64_t seed, std::string store_url, OldFault fault);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  bool chance(int percent) { return pick(100) < percent; }
  int pick(size_t count) { return static_cast<int>(random() % count); }
  void maybe_kill();

  std::mt19937_64 random;
  std::string url;
  OldFault old_fault;
  Time now = 1'800'000'000 * kSecond;
  std::array<Link, kMasters> links{};
  int restarts = 0;                 // Of the store. Each breaks all connections.
  int writes_to_live = 0;           // The kill comes when this reaches 0 again.
  bool choked = false;              // For kLargeFactLooksLikeOutage.
  bool splits_puts = false;         // The store takes a put's jobs one at a time, in any order.
  std::function<void()> meanwhile;  // What others do while a call is on its way, or its answer.
};

}  // namespace jobcache::simulation
