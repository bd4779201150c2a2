// Putting facts into a store by the core's rules, whether they come from a writer or a queue.
#pragma once

#include "bases/coded_store.hpp"

namespace jobcache {

// Store::put, and records the conflicts that the facts meet. It may fail or be killed at any point
// and be repeated: a fact is never replaced by one that differs unless the conflict is on record.
// With `coded`, which wraps `store`, state runs share bases.
std::vector<jobcache_receipt> deliver(Store& store, CodedStore* coded, std::span<const Fact> facts);

// Whether a fact told the store something that it did not know. One that meets its own stamp is
// taken for news: the reply to its first put was lost.
bool is_news(const Fact& offered, const jobcache_receipt& receipt);

// The smallest write that a working store takes: it reserves a jid. Throws as Store::put.
void try_a_write(Store& store);

}  // namespace jobcache
