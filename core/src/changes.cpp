#include <jobcache/changes.hpp>
#include <utility>

#include "core.hpp"

namespace jobcache {

bool has_changed(Cache& cache, ChangeMark& mark) {
  Storage& storage = cache.core().storage;
  const FeedPage page = storage.feed(mark.cursor, 1);
  // Without a feed, only a read shows whether the store is there.
  if (page.cursor.empty() && storage.scan({.limit = 1}).partial) {
    throw Error(Error::kUnavailable, "the store is unreachable");
  }
  mark.cursor = page.more ? storage.feed("").cursor : page.cursor;
  const size_t unshipped = storage.unshipped(Space::kJobs).size();
  return std::exchange(mark.unshipped, unshipped) != unshipped || page.too_old || page.more ||
         !page.changes.empty() || !page.vacated.empty();
}

}  // namespace jobcache
