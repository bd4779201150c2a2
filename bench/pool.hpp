// The processes that do a benchmark's work. The process that starts them never touches the store,
// so theirs is all the memory that is measured, and a plugin's crash is just an error.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <jobcache/job.hpp>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "bench/result.hpp"

namespace jobcache::bench {

void* map_shared(size_t size);
void unmap_shared(void* memory, size_t size);

// Values that a process shares with those that it forks afterwards.
template <class T>
class Shared : public std::span<T> {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit Shared(size_t count = 1)
      : std::span<T>(static_cast<T*>(map_shared(count * sizeof(T))), count) {
    for (T& item : *this) new (&item) T();
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { unmap_shared(this->data(), this->size_bytes()); }
};

// While one lives, SIGINT and SIGTERM only set interrupted(). Its end delivers them.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

 private:
  struct sigaction before_[2] = {};
};

bool interrupted();

// One process's account of its work. It outlasts the process.
struct WorkerStats {
  std::atomic<int64_t> count{0};
  Latencies latencies;
  Pace pace;
  Nanoseconds ended = 0;
  Nanoseconds held_up = 0;  // From the start until then, it waited so long for a processor.
  int64_t idle_memory = 0;
  int64_t peak_memory = 0;
  int64_t retries = 0;
  int64_t restarts = 0;
  int error_code = 0;
  char error[2048] = {};
};

class WorkerPool;

// A process's own view of its pool.
class Worker {
 public:
  Worker(WorkerPool& pool, WorkerStats& stats) : pool_(pool), stats_(stats) {}

  // Waits until all have called it, and starts the clock. Either all of a pool call it, or none.
  void start();
  Nanoseconds elapsed() const;  // Since then.

  // False once the time is up, another process has failed, or the user has interrupted.
  bool goes_on(Nanoseconds now = steady_nanoseconds()) const;

  // Makes the call again while the store is unreachable, for a minute at most.
  void persist(const std::function<void()>& call);

  void record(int64_t count, Nanoseconds latency);
  void time(const std::function<void()>& call);  // Persists, and records one call.

 private:
  WorkerPool& pool_;
  WorkerStats& stats_;
};

class WorkerPool {
 public:
  struct Task {
    std::string name;  // As ps and perf show it.
    std::function<void(Worker&)> body;
  };

  // With `replaces_killed`, a process that dies of SIGKILL is started again.
  explicit WorkerPool(std::vector<Task> tasks, Duration duration = INT64_MAX / 2000,
                      bool replaces_killed = false);

  // Runs each task in a process of its own, calling `meanwhile` often. Throws the first failure.
  void run(const std::function<void()>& meanwhile);

  Duration elapsed() const { return elapsed_nanoseconds() / 1000; }  // Since the start.
  int64_t count() const;                                             // Of all tasks, so far.
  Result result(std::string operation, size_t first_task, size_t task_count) const;

 private:
  friend Worker;

  struct Signals {
    std::atomic<int64_t> ready{0};
    std::atomic<Nanoseconds> started{0};
    std::atomic<bool> stop{false};
  };

  Nanoseconds elapsed_nanoseconds() const;
  pid_t spawn(size_t task);
  bool reap(size_t task, pid_t& pid);

  std::vector<Task> tasks_;
  Nanoseconds duration_;
  bool replaces_killed_;
  Shared<Signals> signals_;
  Shared<WorkerStats> stats_;
};

void pause_for(Duration duration);

}  // namespace jobcache::bench
