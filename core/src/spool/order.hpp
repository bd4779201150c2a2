// Puts what the spool and the store yielded into the order that a Storage promises.
#pragma once

#include <vector>

#include "facts/fact.hpp"

namespace jobcache {

// Leaves facts of one space sorted by identity and as a drain would: of two with one identity the
// lower rank stays. Returns the conflicts that the drain would record.
std::vector<Fact> settle(std::vector<Fact>& facts);

// By key, then newest first, then by job, descending.
void sort_as_history(std::vector<Fact>& facts);

}  // namespace jobcache
