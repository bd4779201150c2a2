// The jobs whose end a mirror is to be told of. They are kept on disk as a queue of marks.
#pragma once

#include "spool/queue.hpp"

namespace jobcache {

struct WatchedJob {
  std::string jid;
  uint64_t id = 0;  // Tells this mark from any other master's.
  Time since = 0;
  Time due = 0;  // To be looked at. One that lies far ahead was set by a wrong clock.

  bool is_due(Time now) const { return due <= now || due > now + kHour; }
};

struct WatchedJobs {
  std::vector<WatchedJob> jobs;
  std::vector<std::string> files;
};

// As Store: one thread at a time, and closed before a fork.
class WatchList {
 public:
  WatchList(const std::string& spool, const Options& options, LogLines& log)
      : queue_(spool + "/jobs", true, options, log) {}

  void close() { queue_.close(); }
  void add(const Fact& load);

  // All that are watched, or none unless one is due. They stay until replace().
  WatchedJobs take(Time now);
  void replace(const WatchedJobs& taken, std::span<const WatchedJob> by);

 private:
  Queue queue_;
};

}  // namespace jobcache
