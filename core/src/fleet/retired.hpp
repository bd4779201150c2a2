// Deletes the records of minions that left long ago, so that short-lived ones do not pile up.
#pragma once

#include <set>
#include <string>

#include "core.hpp"

namespace jobcache {

// Takes a bounded step. A key counts only if one of `masters` holds it.
void delete_retired(Core& core, const std::set<std::string>& masters);

}  // namespace jobcache
