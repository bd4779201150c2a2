// The jobs whose end a mirror is to be told of. They are kept on disk as a queue of marks.
#pragma once

#include "spool/queue.hpp"
#include "storage/storage.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork.
class WatchList {
 public:
  WatchList(const std::string& spool, const Options& options, LogLines& log)
      : queue_(spool + "/jobs", options, log) {}

  void close() { queue_.close(); }
  void add(const Fact& load);

  // All that are watched, or none unless one is due. They stay until replace().
  WatchedJobs take(Time now);
  void replace(const WatchedJobs& taken, std::span<const WatchedJob> by);

 private:
  Queue queue_;
};

}  // namespace jobcache
