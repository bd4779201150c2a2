// The store that a benchmark borrows: empty before, and empty afterwards.
#pragma once

#include <jobcache/cache.hpp>
#include <string>

#include "bench/bench.hpp"
#include "bench/pool.hpp"

namespace jobcache::bench {

// Lets the follower take in all that was written.
void catch_up(Cache& cache, Worker& worker);

class Scratch {
 public:
  Scratch(const Options& given, Progress progress);

  // Just where the store is and how it keeps things: no spool, mirror or rule.
  const Options& options() const { return options_; }
  std::string name() const;  // The URL without its password.

  void require_empty() const;  // Throws kInvalid.
  void create() const;
  Footprint footprint() const;
  void follow() const;  // Does catch_up() in a child.

  // Erases what benchmarks wrote. What a master may have written meanwhile stays.
  void clear() const;

  // Requires an empty store, and clears it however `work` ends. SIGINT and SIGTERM only set
  // interrupted() meanwhile, and take their usual course afterwards.
  void borrow(const std::function<void()>& work) const;

 private:
  void clear_or_warn() const;

  Options options_;
  Progress progress_;
};

}  // namespace jobcache::bench
