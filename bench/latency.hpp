// How long calls took, and how evenly they came.
#pragma once

#include <array>
#include <cstdint>

namespace jobcache::bench {

using Nanoseconds = int64_t;

Nanoseconds steady_nanoseconds();

// A histogram of fixed size, so that it can lie in memory that processes share. A percentile is
// right to within 2%.
class Latencies {
 public:
  void add(Nanoseconds time);
  void add(const Latencies& others);

  Nanoseconds percentile(double percent) const;  // 0 if there are none.
  Nanoseconds longest() const { return longest_; }

 private:
  static constexpr int kStepBits = 5;  // Each doubling is cut into 32 steps.

  std::array<int64_t, 64 << kStepBits> buckets_{};
  int64_t count_ = 0;
  Nanoseconds longest_ = 0;
};

// What was done in each part of a run. Its size is fixed too: the parts widen as the run goes on.
class Pace {
 public:
  void add(Nanoseconds elapsed, int64_t count);
  void add(Pace other);

  // The standard deviation of the parts' rates over their mean: about three standard errors of the
  // whole run's rate.
  double noise() const;

 private:
  void widen();

  std::array<int64_t, 16> parts_{};
  int width_bits_ = 16;
};

}  // namespace jobcache::bench
