// Checks every checksum of a store, and that its indexes and its data agree. Safe beside writers.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace jobcache {

struct Core;

struct VerifyReport {
  int64_t jobs = 0;
  int64_t records = 0;
  std::vector<std::string> repairs;   // What was done,
  std::vector<std::string> problems;  // and what is wrong now. A sentence each.
};

// With `repair`, rebuilds what can be derived and moves damaged bytes aside. It deletes nothing.
// `progress` is told how many records have been checked.
VerifyReport verify_store(Core& core, bool repair, const std::function<void(int64_t)>& progress);

}  // namespace jobcache
