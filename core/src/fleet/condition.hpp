// What a minion's record says at some moment. Every command, page and message takes it from here.
#pragma once

#include <jobcache/fleet.hpp>
#include <string>
#include <vector>

#include "fleet/record.hpp"

namespace jobcache {

Minion minion_of(const std::string& name, const MinionRecord& record, const Options& options,
                 Time now);

bool is_retired(const MinionRecord& record);

// The first moment after `now` at which that changes by itself; INT64_MAX if there is none.
Time next_change(const MinionRecord& record, const Options& options, Time now);

// As much of a Minion as is worth a message when it changes.
struct Condition {
  explicit Condition(const Minion& minion);

  bool failing = false;
  std::vector<StateId> failing_states;  // Sorted.
  bool silent = false;
  bool retired = false;

  bool operator==(const Condition&) const = default;
};

}  // namespace jobcache
