// Jobs' records as verdict_of() needs them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

// Whether format 1 stored it, and its payload has not been read.
inline bool needs_judging(const Return& answer) {
  return answer.kind == RunKind::kUnknown && answer.withheld == Withheld::kNo;
}

// One for each of the distinct `jids`, in that order, made without its rosters and its returns.
std::vector<JobRecord> read_loads(Storage& storage, std::span<const std::string> jids);

// Judges again, from their payloads, those `wanted` of the returns that format 1 stored.
// They must be sorted by minion, one for each. Returns whether a read was partial.
bool judge_again(Storage& storage, std::span<Return> returns,
                 const std::function<bool(const Return&)>& wanted = {});

// Makes an assembled record fit for verdict_of(), by adding what its own summaries lack: a runner's
// arguments, and what format 1 did not note. Every reader calls it. Costs no read for most jobs.
void complete(Storage& storage, JobRecord& record);

// From a read of all the job's facts. That of an absent job is not `known`. It is complete.
JobRecord record_for_verdict(Storage& storage, const Facts& read, const std::string& jid);

// With its counts in place of its returns and of who should answer.
JobRecord outline_of(const JobRecord& record);

// One for each jid, in that order; that of an absent job is not `known`. They are complete.
std::vector<JobRecord> read_for_verdict(Storage& storage, std::span<const std::string> jids);

}  // namespace jobcache
