// How long calls took.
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

  Nanoseconds percentile(int percent) const;  // 0 if there are none.
  Nanoseconds longest() const { return longest_; }

 private:
  static constexpr int kStepBits = 5;  // Each doubling is cut into 32 steps.

  std::array<int64_t, 64 << kStepBits> buckets_{};
  int64_t count_ = 0;
  Nanoseconds longest_ = 0;
};

}  // namespace jobcache::bench
