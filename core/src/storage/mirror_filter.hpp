// Which facts a sink is sent, by its mirror's `send` and `when`.
#pragma once

#include <jobcache/options.hpp>

#include "facts/fact.hpp"

namespace jobcache {

bool has_filter(const Mirror& mirror);

// Whether a job meets `when`, but for its outcome.
bool job_meets(const Rule& when, const Job& job);

// `load` is that of the fact's job, and may be null. Unless it is `final`, the one in the store, a
// condition that it leaves open counts as met.
bool is_sent(const Mirror& mirror, const Fact& fact, const Fact* load, bool final);

}  // namespace jobcache
