#include "bench/pool.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <jobcache/error.hpp>
#include <jobcache/files.hpp>

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::bench {
namespace {

constexpr int kDeferred[] = {SIGINT, SIGTERM};
constexpr Duration kLongestOutage = kMinute;

volatile std::sig_atomic_t pending_signal = 0;

Error refusal_to(std::string_view action) {
  return {Error::kFailed, plugin::system_failure(action, "for the benchmark").what()};
}

int64_t peak_memory_so_far() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// How long this process was ready to run while others had the processors.
Nanoseconds held_up_so_far() {
  Nanoseconds running = 0;
  Nanoseconds waiting = 0;
  std::ifstream("/proc/self/schedstat") >> running >> waiting;
  return waiting;
}

void note_failure(WorkerStats& stats, Error::Code code, std::string_view message) {
  message.copy(stats.error, sizeof stats.error - 1);
  stats.error_code = code;
}

}  // namespace

void* map_shared(size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw refusal_to("share memory");
  return memory;
}

void unmap_shared(void* memory, size_t size) { munmap(memory, size); }

void pause_for(Duration duration) { usleep(static_cast<useconds_t>(duration)); }

DeferredSignals::DeferredSignals() {
  struct sigaction noting {};
  noting.sa_handler = [](int number) { pending_signal = number; };
  noting.sa_flags = SA_RESTART | SA_RESETHAND;  // A second one is not deferred.
  for (size_t i = 0; i < std::size(kDeferred); ++i) sigaction(kDeferred[i], &noting, &before_[i]);
}

DeferredSignals::~DeferredSignals() {
  for (size_t i = 0; i < std::size(kDeferred); ++i) sigaction(kDeferred[i], &before_[i], nullptr);
  if (pending_signal != 0) raise(pending_signal);
}

bool interrupted() { return pending_signal != 0; }

void Worker::start() {
  WorkerPool::Signals& signals = pool_.signals_[0];
  if (stats_.idle_memory == 0) {
    stats_.idle_memory = peak_memory_so_far();
    if (++signals.ready == std::ssize(pool_.tasks_)) signals.started = steady_nanoseconds();
  }
  while (signals.started == 0 && !signals.stop) pause_for(kMillisecond);
  stats_.held_up = -held_up_so_far();
}

Nanoseconds Worker::elapsed() const { return pool_.elapsed_nanoseconds(); }

bool Worker::goes_on(Nanoseconds now) const {
  const WorkerPool::Signals& signals = pool_.signals_[0];
  return !signals.stop && (signals.started == 0 || now - signals.started < pool_.duration_);
}

void Worker::persist(const std::function<void()>& call) {
  for (std::optional<Time> give_up;; ++stats_.retries) {
    try {
      return call();
    } catch (const Error& error) {
      if (!give_up) give_up = steady_time() + kLongestOutage;
      const bool hopeless = steady_time() > *give_up || pool_.signals_[0].stop;
      if (error.code() != Error::kUnavailable || hopeless) throw;
    }
    pause_for(50 * kMillisecond);
  }
}

void Worker::record(int64_t count, Nanoseconds latency) {
  stats_.latencies.add(latency);
  stats_.pace.add(elapsed(), count);
  stats_.count += count;
}

void Worker::time(const std::function<void()>& call) {
  const Nanoseconds began = steady_nanoseconds();
  persist(call);
  record(1, steady_nanoseconds() - began);
}

WorkerPool::WorkerPool(std::vector<Task> tasks, Duration duration, bool replaces_killed)
    : tasks_(std::move(tasks)),
      duration_(duration * 1000),
      replaces_killed_(replaces_killed),
      stats_(tasks_.size()) {}

pid_t WorkerPool::spawn(size_t task) {
  WorkerStats& stats = stats_[task];
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) note_failure(stats, Error::kFailed, refusal_to("start a process").what());
  if (pid != 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  prctl(PR_SET_NAME, tasks_[task].name.c_str());
  for (const int number : kDeferred) std::signal(number, SIG_IGN);  // The parent says when to stop.
  try {
    Worker worker(*this, stats);
    tasks_[task].body(worker);
  } catch (const Error& error) {
    note_failure(stats, error.code(), error.what());
  } catch (const std::exception& error) {
    note_failure(stats, Error::kFailed, error.what());
  }
  stats.ended = steady_nanoseconds();
  stats.held_up += held_up_so_far();
  stats.peak_memory = peak_memory_so_far();
  _exit(0);
}

// Returns whether the task is over.
bool WorkerPool::reap(size_t task, pid_t& pid) {
  int status = 0;
  if (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) return false;
  pid = 0;
  WorkerStats& stats = stats_[task];
  if (replaces_killed_ && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    ++stats.restarts;
    pid = spawn(task);
    return false;
  }
  if (stats.ended == 0 && stats.error_code == 0) {
    const char* how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
    note_failure(stats, Error::kFailed,
                 concat("the benchmark's process ", tasks_[task].name, " died: ", how));
  }
  return true;
}

void WorkerPool::run(const std::function<void()>& meanwhile) {
  std::vector<pid_t> pids;
  for (size_t task = 0; task < tasks_.size(); ++task) pids.push_back(spawn(task));
  const WorkerStats* failed = nullptr;
  for (Duration pause = kMillisecond;; pause = std::min(2 * pause, 32 * kMillisecond)) {
    bool over = true;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      over &= reap(task, pids[task]);
      if (failed == nullptr && stats_[task].error_code != 0) failed = &stats_[task];
    }
    if (over) break;
    if (failed != nullptr || interrupted()) signals_[0].stop = true;
    meanwhile();
    pause_for(pause);
  }
  if (failed != nullptr) throw Error(static_cast<Error::Code>(failed->error_code), failed->error);
}

Nanoseconds WorkerPool::elapsed_nanoseconds() const {
  const Nanoseconds started = signals_[0].started;
  return started == 0 ? 0 : steady_nanoseconds() - started;
}

int64_t WorkerPool::count() const {
  int64_t count = 0;
  for (const WorkerStats& stats : stats_) count += stats.count;
  return count;
}

Result WorkerPool::result(std::string operation, size_t first_task, size_t task_count) const {
  Result result{.operation = std::move(operation)};
  for (const WorkerStats& stats : stats_.subspan(first_task, task_count)) {
    result.counts.push_back(stats.count);
    result.seconds =
        std::max(result.seconds, static_cast<double>(stats.ended - signals_[0].started) / 1e9);
    result.latencies.add(stats.latencies);
    result.pace.add(stats.pace);
    result.idle_memory = std::max(result.idle_memory, stats.idle_memory);
    result.peak_memory = std::max(result.peak_memory, stats.peak_memory);
    result.retries += stats.retries;
    result.restarts += stats.restarts;
    result.held_up += static_cast<double>(stats.held_up) / 1e9;
  }
  result.held_up =
      std::clamp(result.held_up / std::max(result.seconds * task_count, 1e-9), 0.0, 0.99);
  return result;
}

}  // namespace jobcache::bench
