// Jobs' records as questions need them: with what only a payload tells, and with their damage
// known.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

// Whether release 1 stored it, and its payload has not been read.
inline bool needs_judging(const Return& answer) {
  return answer.kind == RunKind::kUnknown && answer.withheld == Withheld::kNo;
}

// One for each of the distinct `jids`, in that order, made of its load and its nocache mark alone.
std::vector<JobRecord> read_loads(Storage& storage, std::span<const std::string> jids);

// Judges again, from their payloads, those `wanted` of the returns that release 1 stored.
// They must be sorted by minion, one for each. Returns whether a read was partial.
bool judge_again(Storage& storage, std::span<Return> returns,
                 const std::function<bool(const Return&)>& wanted = {});

// Adds a runner's arguments, and corrects the origin and the outcomes that release 1 got wrong.
// Costs no read for most jobs.
void complete(Storage& storage, JobRecord& record);

// One for each jid, in that order; that of an absent job is not `known`. They are fit for a
// verdict: complete, with pending states told from changed ones, and with a sample of payloads
// checked.
std::vector<JobRecord> read_for_verdict(Storage& storage, std::span<const std::string> jids);

}  // namespace jobcache
