// Whether anything was stored: one cheap read, for a program that shows the store live.
#pragma once

#include <jobcache/cache.hpp>
#include <string>

namespace jobcache {

struct ChangeMark {
  std::string cursor;  // Of the store's feed.
  size_t unshipped = 0;
};

// Whether jobs or events may have changed since `mark`, which it moves to the present. True for a
// new mark, and always for a store without a feed. Throws kUnavailable in an outage.
bool has_changed(Cache& cache, ChangeMark& mark);

}  // namespace jobcache
