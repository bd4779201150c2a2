#include "bench/latency.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ctime>
#include <utility>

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

Nanoseconds Latencies::percentile(double percent) const {
  auto wanted = static_cast<int64_t>(std::ceil(count_ * percent / 100));
  for (int bucket = 0; bucket < std::ssize(buckets_); ++bucket) {
    wanted -= buckets_[bucket];
    if (wanted > 0) continue;
    const int dropped = std::max((bucket >> kStepBits) - 1, 0);
    const Nanoseconds lowest = Nanoseconds{bucket - (dropped << kStepBits)} << dropped;
    return std::min(lowest + (Nanoseconds{1} << dropped) / 2, longest_);
  }
  return longest_;
}

void Pace::widen() {
  const auto narrow = std::exchange(parts_, {});
  for (size_t i = 0; i < narrow.size(); ++i) parts_[i / 2] += narrow[i];
  ++width_bits_;
}

void Pace::add(Nanoseconds elapsed, int64_t count) {
  while (elapsed >> width_bits_ >= std::ssize(parts_)) widen();
  parts_[elapsed >> width_bits_] += count;
}

void Pace::add(Pace other) {
  while (width_bits_ < other.width_bits_) widen();
  while (other.width_bits_ < width_bits_) other.widen();
  for (size_t i = 0; i < parts_.size(); ++i) parts_[i] += other.parts_[i];
}

double Pace::noise() const {
  size_t whole = parts_.size() - 1;  // The last part that was begun is cut short.
  while (whole > 0 && parts_[whole] == 0) --whole;
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < whole; ++i) {
    sum += parts_[i];
    squares += std::pow(parts_[i], 2);
  }
  return sum == 0 ? 1 : std::sqrt(std::max(whole * squares / (sum * sum) - 1, 0.0));
}

}  // namespace jobcache::bench
