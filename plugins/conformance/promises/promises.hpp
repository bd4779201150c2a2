// The promises, by topic. Each starts on an empty store, and need not clear up.
#pragma once

#include <vector>

#include "conformance/conformance.hpp"
#include "conformance/model.hpp"

#define JOBCACHE_PROMISE(check) \
  Promise { #check, check }

namespace jobcache::conformance {

// What plugin.h says, slot by slot.
std::vector<Promise> fact_promises();   // put and erase
std::vector<Promise> query_promises();  // read, scan, history and the optional slots
std::vector<Promise> feed_promises();
std::vector<Promise> spare_promises();
std::vector<Promise> race_promises();  // all of them, among processes that race and die
std::vector<Promise> sink_promises();

// What a master relies on, through Cache.
std::vector<Promise> job_promises();
std::vector<Promise> master_promises();  // among processes that race and die

}  // namespace jobcache::conformance
