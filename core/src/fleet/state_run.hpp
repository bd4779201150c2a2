// What one state run shows: the troubles that it has, and the proof against others.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fleet/record.hpp"

namespace jobcache {

bool is_state_run(const Return& answer);  // Real or dry.

// Whether the summary says all: a whole highstate that ended well and changed nothing.
bool is_uneventful(const Return& run);

// Adds the run to `record`, which holds nothing else and is then fit for merge(). `payload` is
// empty if it is not needed, or was not kept.
void describe_state_run(const Return& run, const Job& job, std::string_view payload,
                        MinionRecord& record);

// What describe_state_run() leaves out of a run that can_be_listed(): how each state ended.
std::vector<StateMark> states_of_highstate(const Return& run, std::string_view payload);

bool has_state(std::string_view payload, std::string_view id);

}  // namespace jobcache
