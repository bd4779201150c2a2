// Real processes for promises to race and kill.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <jobcache/files.hpp>
#include <jobcache/job.hpp>
#include <optional>
#include <string>

namespace jobcache::conformance {

// A forked process. It leaves by _exit, as Salt's do, and dies with its parent or this object.
class Child {
 public:
  explicit Child(const std::function<std::string()>& body);
  Child(Child&& other) noexcept;
  Child& operator=(Child&&) = delete;
  ~Child();

  // Gives what the body returned, and throws the Error or Breach that it threw. A crash is a
  // Breach, and so is outlasting `patience`.
  std::string wait(std::optional<Duration> patience = std::nullopt);

  // Whether the body has ended, so that wait() has no work to wait for.
  bool finished() const;

  // Sends SIGKILL. If the body had failed before, throws as wait() does.
  void kill();

 private:
  bool listen(std::optional<Duration> patience);
  int reap();
  std::string outcome(int status) const;

  pid_t pid_ = 0;
  plugin::Fd pipe_;
  std::string report_;
};

// A number that a process shares with the children that it forks afterwards.
class SharedCount {
 public:
  SharedCount();
  SharedCount(const SharedCount&) = delete;
  SharedCount& operator=(const SharedCount&) = delete;
  ~SharedCount();

  int64_t get() const { return *count_; }
  void add() { ++*count_; }

  // Waits until it reaches `least`, or until `counter`, the child that adds to it, has ended.
  void await(int64_t least, const Child* counter = nullptr) const;

 private:
  std::atomic<int64_t>* count_;
};

void pause_for(Duration duration);

}  // namespace jobcache::conformance
