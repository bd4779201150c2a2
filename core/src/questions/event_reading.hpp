// What listing and following events share.
#pragma once

#include <functional>
#include <jobcache/events.hpp>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

struct Groups {
  std::vector<std::string> names;  // Oldest first.
  bool partial = false;
};

// The groups that may hold events since `filter.since`.
Groups event_groups(Storage& storage, const EventFilter& filter);
bool may_hold(const std::string& group, const EventFilter& filter);

// A group's events, without their data.
Facts events_in(Storage& storage, const std::string& group);

bool passes(const Fact& event, const EventFilter& filter);

// Gives `facts`, which are of one group, in order of time and with their data, reading a few
// megabytes at a time. Returns whether any read was partial.
bool give_events(Storage& storage, std::span<const Fact> facts,
                 const std::function<void(const Fact&, const Event&)>& each);

}  // namespace jobcache
