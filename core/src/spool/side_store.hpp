// The `file` stores that lie beside a queue: `rejected`, and `waiting`, which is the whole spool of
// the first format.
#pragma once

#include <functional>

#include "store/store.hpp"

namespace jobcache {

// Gives every fact of a store, without its payload.
void for_each_fact_in(Store& store, const std::function<void(const Fact&)>& each);

// Gives some jobs' facts to `keep`, and then erases them. False if there were none.
bool move_some_jobs(Store& store, const std::function<void(std::span<const Fact>)>& keep);

// Such a store takes only these options from a master's.
Options side_store_options(const Options& options);

}  // namespace jobcache
