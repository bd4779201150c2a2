// A record leaves the states of its listed run in that run's job. Before the job is erased, they
// move to a note of their own, which only the folding of late news reads.
#pragma once

#include <span>
#include <vector>

#include "core.hpp"
#include "fleet/record.hpp"

namespace jobcache {

// The notes that these listed runs still lack. They may be written like any other fact.
std::vector<Fact> notes_of_states(Core& core, std::vector<Return> runs);

// None if there is no note of this run.
std::vector<StateMark> noted_states(Storage& storage, const Return& run);

}  // namespace jobcache
