// Reading from a store, together with what it could not read.
#pragma once

#include <vector>

#include "facts/loss.hpp"
#include "store/store.hpp"

namespace jobcache {

// Store::read, which adds to `lost` all that the answer may lack.
std::vector<Fact> read_noting_losses(Store& store, const ReadQuery& query, Losses& lost);

// The minions that a job expects and has no sound return of; if it names none, the empty name.
// `facts` are sorted by identity.
std::vector<std::string> unanswered_in(std::span<const Fact> facts);

// Stores the facts that keep these losses on record.
void record_losses(Store& store, const Losses& losses);

}  // namespace jobcache
