// The checks behind `jobcache doctor` and `jobcache verify`.
#pragma once

#include "database.hpp"

namespace jobcache::postgres {

// There is nothing to repair: the server keeps its own indexes, and nothing else is derived.
void examine(Database& database, plugin::Call& call, jobcache_examination examination);

}  // namespace jobcache::postgres
