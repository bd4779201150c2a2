// Reads everything in a store, payloads included, a few megabytes at a time.
#pragma once

#include <functional>
#include <span>

#include "storage/store.hpp"

namespace jobcache {

struct Walk {
  Space space = Space::kJobs;
  Time since = 0;  // Bounds of a job's start, both included.
  Time until = INT64_MAX;
  // Given a job's facts without payloads, says which kinds are wanted of it. Without it, all are.
  std::function<Kinds(std::span<const Fact>)> choose;
};

// Oldest job first, and a job's facts together, in order of identity. Damaged facts are given too.
// Returns, a sentence each, what the backend could not read.
std::vector<std::string> walk_facts(Store& store, const Walk& walk,
                                    const std::function<void(Fact&)>& each);

// The kinds that make up a job or a group of events to its readers. The others serve only the store
// that they are in.
Kinds kinds_worth_moving(std::span<const Fact> job);

// For messages: "the return of 'web01' for job '2026...'".
std::string record_name(const Fact& fact);

// A walk reads each record twice, so a plugin may warn of one twice.
std::vector<std::string> distinct_messages(const LogLines& lines);

}  // namespace jobcache
