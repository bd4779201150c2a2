// What one state run shows: the troubles that it has, and the proof against others.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fleet/record.hpp"

namespace jobcache {

bool is_state_run(const Return& answer);  // Real or dry.

// A whole, good highstate. It clears every trouble of its scope.
bool is_clean(const Return& run);

// Whether the summary says all: a clean run that changed nothing.
bool is_uneventful(const Return& run);

// Adds the run to `record`, which holds nothing else and is then fit for merge(). `payload` is
// empty if it is not needed, or was not kept.
void describe_state_run(const Return& run, const Job& job, std::string_view payload,
                        MinionRecord& record);

// What a whole, successful highstate proves against the older troubles in `record`, beyond what
// describe_state_run() gave. `payload` is called only if there are any that it may concern.
Proof further_proof(const Return& run, const MinionRecord& record,
                    const std::function<std::string()>& payload);

}  // namespace jobcache
