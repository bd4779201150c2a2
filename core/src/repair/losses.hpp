// Keeps a job from succeeding by what is left of it, once its backend has set damaged bytes aside.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "store/store.hpp"

namespace jobcache {

// Who should answer, by the sound ones of a job's facts, which are sorted by identity.
std::vector<std::string> expected_in(std::span<const Fact> facts);

using DamagedJobs = std::set<std::pair<Space, std::string>>;

// Before a repair, so that a kill cannot come between: stores a trace for each record that the
// backend now skips, if a verdict needs one, and doubts of the returns that are about to go.
// `in_any_job`: the backend has found damage, and not only the core's checksums.
std::vector<Fact> leave_traces(Store& store, bool in_any_job, const DamagedJobs& damaged);

// After the backend's repair: tells of those records that are gone.
void confirm_traces(Store& store, std::span<const Fact> traces, std::vector<std::string>& repairs);

}  // namespace jobcache
