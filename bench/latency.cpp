#include "bench/latency.hpp"

#include <algorithm>
#include <bit>
#include <ctime>

namespace jobcache::bench {

Nanoseconds steady_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * Nanoseconds{1'000'000'000} + now.tv_nsec;
}

// A bucket is named by a time's leading bits and by how many were dropped.
void Latencies::add(Nanoseconds time) {
  const int width = static_cast<int>(std::bit_width(static_cast<uint64_t>(time)));
  const int dropped = std::max(width - kStepBits - 1, 0);
  ++buckets_[(dropped << kStepBits) + (time >> dropped)];
  ++count_;
  longest_ = std::max(longest_, time);
}

void Latencies::add(const Latencies& others) {
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += others.buckets_[i];
  count_ += others.count_;
  longest_ = std::max(longest_, others.longest_);
}

Nanoseconds Latencies::percentile(int percent) const {
  int64_t wanted = (count_ * percent + 99) / 100;
  for (int bucket = 0; bucket < std::ssize(buckets_); ++bucket) {
    wanted -= buckets_[bucket];
    if (wanted > 0) continue;
    const int dropped = std::max((bucket >> kStepBits) - 1, 0);
    const Nanoseconds lowest = Nanoseconds{bucket - (dropped << kStepBits)} << dropped;
    return std::min(lowest + (Nanoseconds{1} << dropped) / 2, longest_);
  }
  return longest_;
}

}  // namespace jobcache::bench
