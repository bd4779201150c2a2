// Imports from Salt's own job caches. Each reads its source without changing it, and throws if it
// cannot be used at all.
#pragma once

#include <string>

#include "transfer/importer.hpp"

namespace jobcache {

// What local_cache or salt_cache keeps in a master's cachedir, or in the folder jobs of it.
void import_local_cache(const std::string& folder, Importer& importer);
void import_salt_tables(const std::string& url, Importer& importer);  // In PostgreSQL.

// "cannot read <what>: <cause>; <cure>", from errno.
Error cannot_read(std::string_view what);

}  // namespace jobcache
