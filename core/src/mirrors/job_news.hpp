// Whether a mirror is due a message about a job, and that message.
//
// A job carries a mark of what each mirror was last told of it, so looking at it again is harmless.
#pragma once

#include <jobcache/questions.hpp>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mirrors/subscription.hpp"

namespace jobcache {

struct JobNews {
  Status status;
  Time updated = 0;  // The job's newest write.
  bool is_correction = false;
  Fact intent;  // Says that this may have been told,
  Fact mark;    // and that it was.
};

struct Outlook {
  std::vector<JobNews> due;
  std::map<std::string, Time> later;  // Unfinished jobs, and when to look again if nothing comes.
};

// `jids` are distinct. A job that was last written before `since` is history and gives no news,
// unless the mirror has heard of it. Throws kUnavailable in an outage.
Outlook look_at_jobs(Core& core, const Subscription& to, std::span<const std::string> jids,
                     Time since);

// Whether a job with this load can give news.
bool may_be_news(const Rule& when, const Job& job);

Fact message_of(Cache& cache, const JobNews& news);

}  // namespace jobcache
