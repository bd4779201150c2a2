// Keeps a job from succeeding by what is left of it, once its backend has set damaged bytes aside.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "storage/store.hpp"

namespace jobcache {

// Who should answer, by the sound ones of a job's facts, which are sorted by identity.
std::vector<std::string> expected_in(std::span<const Fact> facts);

// Before the backend's repair: a trace for each record that it now skips, if a verdict needs one.
std::vector<Fact> traces_of_skipped(Store& store);

// After it: stores the traces of those records that are gone, and tells of each.
void leave_traces(Store& store, std::span<const Fact> traces, std::vector<std::string>& repairs);

}  // namespace jobcache
