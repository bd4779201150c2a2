// Reads everything in a store, payloads included, a few megabytes at a time.
#pragma once

#include <functional>
#include <span>

#include "store/store.hpp"

namespace jobcache {

struct Walk {
  Space space = Space::kJobs;
  Time since = 0;  // Bounds of a job's start, both included.
  Time until = INT64_MAX;
  // Given a job's facts without payloads, says whether it is wanted. Without it, all are.
  std::function<bool(std::span<const Fact>)> choose;
  // Told how many sound facts and losses of a job are about to be given.
  std::function<void(int64_t)> begin_job;
  // Takes the loss facts that stand for what is damaged or could not be read: each job's after its
  // other facts, and at the end those for the notes, with a record for each minion that lost its
  // own.
  std::function<void(Fact&)> lost;
  bool everything = false;  // Also the facts that are not worth moving.
};

// Oldest job first, and a job's facts together, in order of identity. Damaged facts are given too.
// Returns, a sentence each, what the backend refused to read.
std::vector<std::string> walk_facts(Store& store, const Walk& walk,
                                    const std::function<void(Fact&)>& each);

// Whether a fact belongs in a copy, as those of unknown kinds do. The others serve only the store
// that they are in. `of_job` is sorted by identity, and need have no payloads.
bool is_worth_moving(const Fact& fact, std::span<const Fact> of_job);

// Whether its checksums hold. A fact of an unknown kind is not opened: its codec may be unknown
// too.
bool is_sound(const Fact& fact);

// For messages: "the return of 'web01' for job '2026...'".
std::string record_name(const Fact& fact);

// A walk reads each record twice, so a plugin may warn of one twice.
std::vector<std::string> distinct_messages(const LogLines& lines);

}  // namespace jobcache
