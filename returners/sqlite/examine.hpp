// The checks behind `jobcache doctor` and `jobcache verify`.
#pragma once

#include "database.hpp"

namespace jobcache::sqlite {

void examine(Database& database, plugin::Call& call, jobcache_examination examination);

}  // namespace jobcache::sqlite
