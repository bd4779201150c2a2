// Stores a schedule's returns once, in one of three ways, and checks them.
#pragma once

#include <atomic>
#include <jobcache/cache.hpp>

#include "bench/pool.hpp"
#include "bench/traffic.hpp"

namespace jobcache::bench {

// All that it is given must outlive it.
class Playback {
 public:
  Playback(const Options& store, const Site& site, const Traffic& traffic,
           const Schedule& schedule);

  // The next free worker takes each return when it is due, however far behind the store is, and its
  // latency counts from then. It ends early once the store is hopelessly behind. The follower runs
  // beside the workers, as in a master.
  Result at_pace();

  struct Speed {
    double writing = 0;    // Seconds until the workers had ended,
    double following = 0;  // and until the follower had taken in all that they wrote.
  };

  // These two stop writing after some seconds. The second writes batches, dated as the schedule has
  // them, and has no follower.
  Speed flat_out();
  void backdated();

  double weight_stored() const;  // Of the arrivals that were acknowledged.

  // After at_pace(): of the largest highstate, if there is one.
  std::optional<Visibility> visibility() const;

  // Acknowledged publishes and returns that do not come back as they were written.
  int64_t count_lost() const;

 private:
  struct Board {
    std::atomic<size_t> next{0};
    std::atomic<int64_t> workers_done{0};
    std::atomic<int64_t> watched_stored{0};
    std::atomic<Nanoseconds> watched_visible{0};  // Since the start.
  };

  std::vector<WorkerPool::Task> workers(bool paced);
  void work(Worker& worker, bool paced);
  void follow(Worker& worker);
  void watch(Worker& worker);
  void begin_job(Cache& cache, Worker& worker, size_t job);
  void run(WorkerPool& pool, std::string_view label) const;
  int64_t count_lost(Cache& cache, size_t job) const;
  std::vector<std::string> minions_of(const PlannedJob& job) const;

  const Options& store_;
  const Site& site_;
  const Traffic& traffic_;
  const Schedule& schedule_;
  const PlannedJob* watched_ = nullptr;
  Shared<Board> board_;
  Shared<std::atomic<Time>> jids_;  // Of the jobs that have begun.
  Shared<bool> stored_;             // For each arrival.
};

}  // namespace jobcache::bench
