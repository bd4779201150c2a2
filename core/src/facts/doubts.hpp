// What a store remembers of lost records beyond their own jobs. It keeps them as claims of one job
// that no listing shows, so they expire as any facts do.
#pragma once

#include <map>
#include <span>
#include <string>

#include "facts/fact.hpp"

namespace jobcache {

// Until a repair, a backend tells of damage by warning when these jobs are read, or by giving them
// a fact that fails its checksum.
inline const std::string kUnknownJobDamage = "jobcache: damage in an unknown job";
inline const std::string kUnindexedDamage = "jobcache: damage outside the index";

// Any job that began by then may have lost a record.
Fact doubt_of_jobs(Time until);
// The minion's return to a job that began then may be gone. An empty name stands for any minion.
Fact doubt_of_return(std::string_view minion, Time started);
bool is_doubt_of_return(const Fact& fact);

class Doubts {
 public:
  Doubts() = default;
  // From the facts of kUnknownJobDamage, and whether reading them met damage.
  Doubts(std::span<const Fact> facts, bool unrepaired);

  bool cover_job(Time started) const { return started <= jobs_until_; }
  // Whether a return of the minion that came after this one may be gone.
  bool cover_newest(const std::string& minion, Time time) const;

 private:
  Time jobs_until_ = INT64_MIN;
  std::map<std::string, Time> returns_;
};

}  // namespace jobcache
