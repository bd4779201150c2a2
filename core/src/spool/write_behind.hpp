// Tells a burst of writes, which must not wait for the store, from isolated ones, which may.
#pragma once

#include <algorithm>

#include "base/units.hpp"

namespace jobcache {

// A leaky bucket of one process's waits for the store. It may spend a quarter of its time waiting.
class WaitingDebt {
 public:
  bool is_high() { return current() > kAllowed; }

  // Salt sends a publish again after five seconds, and a few waits like the last would use them up.
  bool endangers_publishes() const { return last_wait_ > 500 * kMillisecond; }

  void waited(Duration wait) { add(last_wait_ = wait); }

  // A deferred write counts as the wait that it spared, so the debt stays high through a burst.
  // What the shipper has waited since tells whether the last wait here was only a hiccup.
  void spared(Duration shipper_wait) {
    add(shipper_wait > 0 ? std::min(last_wait_, shipper_wait) : last_wait_);
  }

 private:
  static constexpr Duration kAllowed = 50 * kMillisecond;

  Duration current() {
    const Time now = steady_time();
    return debt_ = std::max<Duration>(debt_ - (now - std::exchange(updated_, now)) / 4, 0);
  }

  // The cap lets it fall soon after a burst, however long that was.
  void add(Duration wait) {
    const Duration debt = current();
    debt_ = std::max(debt, std::min(debt + wait, 2 * (kAllowed + wait)));
  }

  Duration debt_ = 0;
  Duration last_wait_ = 0;
  Time updated_ = 0;
};

}  // namespace jobcache
