// Keeps connections, locks and half-finished calls from crossing a fork.
#pragma once

#include <functional>
#include <mutex>

namespace jobcache {

// While it lives, every fork in the process first takes `mutex` and calls `close`. Both sides then
// reopen what they need. No plugin has to cope with a fork, which SQLite, for one, cannot.
class ForkGuard {
 public:
  ForkGuard(std::mutex& mutex, std::function<void()> close);
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();  // Calls `close` too, so that no fork sees a half-closed store.

 private:
  static void before_fork();
  static void after_fork();

  std::mutex& mutex_;
  std::function<void()> close_;
};

}  // namespace jobcache
