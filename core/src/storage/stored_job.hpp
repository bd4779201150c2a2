// Reads jobs and groups of events as expiry and stats see them: whole, without payloads, and from
// the bare store. A store that is too full to take writes is held to be down, yet must be emptied.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "storage/job_walker.hpp"

namespace jobcache {

inline constexpr Space kExpiringSpaces[] = {Space::kJobs, Space::kEvents};

// Stands for what a backend spends on a fact beside its bytes: a row's header, index entries.
inline constexpr int64_t kFactAllowance = 128;

// A job, or one minute's events.
struct StoredJob {
  Place place;
  JobRecord record;        // From its intact facts.
  bool understood = true;  // False if only a later release can read it.
  bool is_job = false;     // Not events, a reserved jid, or facts of unknown kinds alone.
  bool told = false;       // A mirror has been told its verdict.
  int64_t facts = 0;       // Damaged ones too.
  int64_t events = 0;
  Time newest = 0;              // The greatest time in any fact, even a damaged one.
  std::optional<Time> noticed;  // When its newest write was first seen to lie in the future.

  int64_t size() const { return record.stored_size + facts * kFactAllowance; }
};

// A nocache job's returns are thrown away, not missing.
bool lacks_returns(const JobRecord& record);
bool all_succeeded(const JobRecord& record);  // What a rule's `outcome` goes by.

// Walks the bare store, whatever is known of outages, and gives damaged facts too.
JobWalker bare_store_walker(Storage& storage);

StoredJob stored_job_of(const Place& place, std::span<const Fact> facts);

// Sets StoredJob::noticed, until the job has a newer write.
Fact future_date_fact(const StoredJob& stored, Stamp stamp);

// Gives the jobs and the groups of events that follow `cursor`, which moves along. Returns false
// once `each` has.
bool for_each_stored(JobWalker& walker, Position& cursor, bool newest_first,
                     const std::function<bool(const StoredJob&)>& each);

}  // namespace jobcache
