// A mirror that sends `jobs` or `minions` has a note in the store for each: what it wants, and how
// far it has been told. So any master that has the mirror can go on where another stopped, and a
// master that lacks it still keeps what the mirror has yet to hear.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core.hpp"

namespace jobcache {

struct Subscription {
  Mirror::Send topic = Mirror::kJobs;
  std::string mirror;  // Its id.
  Rule when;
  std::string progress;  // msgpack, which only the topic's code reads. Empty at first.

  int64_t version = 0;  // 0 if it is not in the store.
  Time renewed = 0;
  std::string teller;  // The process that began to queue messages then, and has not finished.

  // No master has had this mirror for a week.
  bool has_lapsed(Time now) const { return now - renewed > 7 * kDay; }
  bool is_taken(const Core& core) const;
};

// Whether this master can tell the mirror of that topic.
bool subscribes(const Options& options, const Mirror& mirror, Mirror::Send topic);

// Both throw kUnavailable in an outage. This master's own mirrors are there even if they are not
// in the store, and have its own `when`.
Subscription read_subscription(Core& core, const Mirror& mirror, Mirror::Send topic);
std::vector<Subscription> read_subscriptions(Core& core, Mirror::Send topic);

struct Telling {
  std::vector<Fact> messages;
  std::vector<Fact> intents;  // For the store: these before the messages are in the queue,
  std::vector<Fact> marks;    // and these after.
  std::string progress;
};

// False if another process has moved `subscription` since it was read.
bool store_next_version(Core& core, Subscription& subscription);

// Queues the messages for one of Options::mirrors, and then stores the marks and the progress. So a
// kill can repeat a message, and never lose one. False, and nothing is queued, if another process
// has moved `subscription` since it was read.
bool tell(Core& core, size_t mirror, Subscription subscription, const Telling& telling);

// kNow tells all that is known. kUpkeep lets a chat hold posts back. kShipper comes by often, and
// so also lets a job's failures and a chat's news gather for some seconds.
enum class Pace { kNow, kUpkeep, kShipper };

// How far a step of telling got. kBusy: another process is at it.
enum class Told { kAll, kSome, kBusy };

// Messages that are due, and not yet in a queue.
struct Untold {
  int64_t messages = 0;
  std::optional<Time> oldest;

  void add(Time time);
};

}  // namespace jobcache
