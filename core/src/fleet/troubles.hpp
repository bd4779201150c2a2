// The part of merge() that decides which troubles the evidence has ended.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "fleet/record.hpp"

namespace jobcache {

// A highstate that succeeded.
struct GoodRun {
  enum class Stage {
    kRevocable,  // A soft kill may yet take it back.
    kSettled,    // It leaves the record in this merge.
    kForgotten,  // It left earlier, as did others before it whose times are lost.
  };

  Time time = 0;
  Stage stage = Stage::kRevocable;
  Scope scope = kNoScope;  // None if it was narrowed.
  bool has_pending = false;

  auto operator<=>(const GoodRun&) const = default;
};

// Notes in both records when each streak of changes ended. It must know which record had which
// highstates, so it comes before they are merged.
void end_changes(MinionRecord& record, MinionRecord& other, Time now);

// Merges the troubles, the failed highstates and the proofs. `runs` are sorted.
void merge_troubles(MinionRecord& record, MinionRecord& other, std::span<const GoodRun> runs,
                    Time now);

}  // namespace jobcache
