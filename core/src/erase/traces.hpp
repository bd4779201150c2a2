// Tells which facts hold the text of some jobs.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

class JobTraces {
 public:
  explicit JobTraces(const std::vector<std::string>& jids);

  // Learns of the jobs that repeat these, and of the events that do not name them.
  void search(Storage& storage, const JobRecord& record);
  void search_probes(Storage& storage);

  const std::set<std::string>& jobs() const { return jobs_; }
  bool concerns(const Fact& fact) const;  // An event needs its payload.
  Time since() const { return since_; }   // No such fact is older.

 private:
  bool concerns_event(const Fact& event) const;

  std::set<std::string> jobs_;
  // Salt fires an event for each failed state that has no jid, but the state's start_time.
  std::set<std::string, std::less<>> failure_times_;
  Time since_ = INT64_MAX;
};

}  // namespace jobcache
