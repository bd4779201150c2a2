// The store as the server holds it: a cache for each grant, and one watch on it for all readers.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <jobcache/cache.hpp>
#include <list>
#include <mutex>
#include <thread>

namespace jobcache::cli {

// Safe across threads.
class Views {
 public:
  explicit Views(Options options);
  ~Views();

  // Lives as long as the views. Unless it `may_be_new`, a store that was never written is an error.
  Cache& cache_for(const Grant& grant, bool may_be_new = false);

  // Grows within half a second of a change. It tells of all minions, so no reply may show it.
  int64_t generation() const { return generation_; }
  bool is_away() const { return is_away_; }

 private:
  struct View {
    Grant grant;
    bool may_be_new;
    Cache cache;
  };

  void watch();

  Options options_;
  std::mutex mutex_;
  std::list<View> views_;
  Cache watched_;
  std::atomic<int64_t> generation_{0};
  std::atomic<bool> is_away_{false};
  std::promise<void> over_;
  std::thread watcher_;
};

// While it lives, this thread calls `check` before each read of a view. `check` throws to end the
// question, which is how a request that gives no rows is held to its time.
class ReadCheck {
 public:
  explicit ReadCheck(std::function<void()> check);
  ReadCheck(const ReadCheck&) = delete;
  ~ReadCheck();
};

// For an exception that a question or a screen threw.
int http_status_for(const std::exception& error);

}  // namespace jobcache::cli
