// Whether a mirror is due a message about a job, and that message.
//
// A job carries a mark of what each mirror was last told of it, so looking at it again is harmless.
#pragma once

#include <jobcache/questions.hpp>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "mirrors/subscription.hpp"
#include "questions/rollout.hpp"

namespace jobcache {

// While minions are still out, a job's failures gather for this long.
inline constexpr Duration kGathering = 30 * kSecond;

struct JobNews {
  Rollout job;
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

// A job that was imported, or last written before this time, is history. It gives no news, unless
// the mirror has heard of it.
using NewsSince = std::function<Time(const std::string& jid)>;

// `jids` are distinct, and not empty. Throws kUnavailable in an outage.
Outlook look_at_jobs(Core& core, const Subscription& to, std::span<const std::string> jids,
                     const NewsSince& since, Pace pace);

// Whether a job with this load can give news.
bool may_be_news(const Rule& when, const Job& job);

Fact message_of(Core& core, const JobNews& news);

}  // namespace jobcache
