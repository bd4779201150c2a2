// Salt's events, as `event_return` hands them over.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

struct Event {
  std::string tag;
  Time time = 0;       // Its own `_stamp`; without one, when it was received.
  std::string master;  // The master that reported it first.
  std::string data;    // msgpack
};

struct EventFilter {
  std::vector<std::string> tags;  // Globs; none means all.
  std::optional<Time> since;
};

// `events` is a msgpack array of {tag, data}. An event that several masters report is kept once.
// One that is malformed or over a limit is left out: the rest are stored, then kInvalid is thrown.
void save_events(Cache& cache, std::string_view events);

// Calls `each` with the stored events, oldest first. Returns whether the answer is partial.
bool events(Cache& cache, const EventFilter& filter, const std::function<void(const Event&)>& each);

// Gives each event once as it reaches the store, however late: first those since `filter.since`,
// if that is set. Between looks it calls `pause`, which should sleep a little, and returns false
// to stop. Rides out an outage.
void follow_events(Cache& cache, const EventFilter& filter,
                   const std::function<void(const Event&)>& each,
                   const std::function<bool()>& pause);

}  // namespace jobcache
