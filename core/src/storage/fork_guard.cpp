#include "storage/fork_guard.hpp"

#include <pthread.h>

#include <vector>

namespace jobcache {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<ForkGuard*> guards;
};

// Never destroyed: a thread may fork, or drop a cache, while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

ForkGuard::ForkGuard(std::mutex& mutex, std::function<void()> close)
    : mutex_(mutex), close_(std::move(close)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    registry();
    pthread_atfork(before_fork, after_fork, after_fork);
  });
  const std::lock_guard lock(registry().mutex);
  registry().guards.push_back(this);
}

ForkGuard::~ForkGuard() {
  const std::lock_guard lock(registry().mutex);
  close_();
  std::erase(registry().guards, this);
}

void ForkGuard::before_fork() {
  registry().mutex.lock();
  for (ForkGuard* guard : registry().guards) {
    guard->mutex_.lock();
    guard->close_();
  }
}

void ForkGuard::after_fork() {
  for (ForkGuard* guard : registry().guards) guard->mutex_.unlock();
  registry().mutex.unlock();
}

}  // namespace jobcache
