#include "bench/crew.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>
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

void note_failure(Tally& tally, Error::Code code, std::string_view message) {
  message.copy(tally.error, sizeof tally.error - 1);
  tally.error_code = code;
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
  Crew::Signals& signals = crew_.signals_[0];
  if (tally_.idle_memory == 0) {
    tally_.idle_memory = peak_memory_so_far();
    if (++signals.ready == std::ssize(crew_.tasks_)) signals.started = steady_nanoseconds();
  }
  while (signals.started == 0 && !signals.stop) pause_for(kMillisecond);
}

bool Worker::goes_on(Nanoseconds now) const {
  const Crew::Signals& signals = crew_.signals_[0];
  return !signals.stop && (signals.started == 0 || now - signals.started < crew_.duration_);
}

void Worker::persist(const std::function<void()>& call) {
  for (std::optional<Time> give_up;; ++tally_.retries) {
    try {
      return call();
    } catch (const Error& error) {
      if (!give_up) give_up = steady_time() + kLongestOutage;
      const bool hopeless = steady_time() > *give_up || crew_.signals_[0].stop;
      if (error.code() != Error::kUnavailable || hopeless) throw;
    }
    pause_for(50 * kMillisecond);
  }
}

void Worker::record(int64_t count, Nanoseconds latency) {
  tally_.latencies.add(latency);
  tally_.count += count;
}

void Worker::time(const std::function<void()>& call) {
  const Nanoseconds began = steady_nanoseconds();
  persist(call);
  record(1, steady_nanoseconds() - began);
}

Crew::Crew(std::vector<Task> tasks, Duration duration, bool replaces_killed)
    : tasks_(std::move(tasks)),
      duration_(duration * 1000),
      replaces_killed_(replaces_killed),
      tallies_(tasks_.size()) {}

pid_t Crew::spawn(size_t task) {
  Tally& tally = tallies_[task];
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) note_failure(tally, Error::kFailed, refusal_to("start a process").what());
  if (pid != 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  prctl(PR_SET_NAME, tasks_[task].name.c_str());
  for (const int number : kDeferred) std::signal(number, SIG_IGN);  // The parent says when to stop.
  try {
    Worker worker(*this, tally);
    tasks_[task].body(worker);
  } catch (const Error& error) {
    note_failure(tally, error.code(), error.what());
  } catch (const std::exception& error) {
    note_failure(tally, Error::kFailed, error.what());
  }
  tally.ended = steady_nanoseconds();
  tally.peak_memory = peak_memory_so_far();
  _exit(0);
}

// Returns whether the task is over.
bool Crew::reap(size_t task, pid_t& pid) {
  int status = 0;
  if (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) return false;
  pid = 0;
  Tally& tally = tallies_[task];
  if (replaces_killed_ && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    ++tally.restarts;
    pid = spawn(task);
    return false;
  }
  if (tally.ended == 0 && tally.error_code == 0) {
    const char* how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
    note_failure(tally, Error::kFailed,
                 concat("the benchmark's process ", tasks_[task].name, " died: ", how));
  }
  return true;
}

void Crew::run(const std::function<void()>& meanwhile) {
  std::vector<pid_t> pids;
  for (size_t task = 0; task < tasks_.size(); ++task) pids.push_back(spawn(task));
  const Tally* failed = nullptr;
  for (Duration pause = kMillisecond;; pause = std::min(2 * pause, 32 * kMillisecond)) {
    bool over = true;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      over &= reap(task, pids[task]);
      if (failed == nullptr && tallies_[task].error_code != 0) failed = &tallies_[task];
    }
    if (over) break;
    if (failed != nullptr || interrupted()) signals_[0].stop = true;
    meanwhile();
    pause_for(pause);
  }
  if (failed != nullptr) throw Error(static_cast<Error::Code>(failed->error_code), failed->error);
}

Duration Crew::elapsed() const {
  const Nanoseconds started = signals_[0].started;
  return started == 0 ? 0 : (steady_nanoseconds() - started) / 1000;
}

int64_t Crew::count() const {
  int64_t count = 0;
  for (const Tally& tally : tallies_) count += tally.count;
  return count;
}

Result Crew::result(std::string operation, size_t first_task, size_t task_count) const {
  Result result{.operation = std::move(operation)};
  for (const Tally& tally : tallies_.subspan(first_task, task_count)) {
    result.counts.push_back(tally.count);
    result.seconds =
        std::max(result.seconds, static_cast<double>(tally.ended - signals_[0].started) / 1e9);
    result.latencies.add(tally.latencies);
    result.idle_memory = std::max(result.idle_memory, tally.idle_memory);
    result.peak_memory = std::max(result.peak_memory, tally.peak_memory);
    result.retries += tally.retries;
    result.restarts += tally.restarts;
  }
  return result;
}

}  // namespace jobcache::bench
