#include <jobcache/questions.hpp>

#include "core.hpp"
#include "slices/tree.hpp"

namespace jobcache {
namespace {

void add_outcomes(SliceTree& tree, Slice& slice, Slice::Level level, Time since,
                  std::vector<Outcomes>& all) {
  if (slice.end() <= since) return;
  if (slice.level > level) {
    tree.list_parts(slice);
    if (slice.level == Slice::kOfHour) tree.refresh(slice);
    for (Slice& part : slice.parts) add_outcomes(tree, part, level, since, all);
    return;
  }
  tree.refresh(slice);
  const std::vector<int64_t>& sums = slice.digest.sums;
  const Outcomes found{slice.start, slice.end() - slice.start, sums[Digest::kSucceeded],
                       sums[Digest::kFailed], sums[Digest::kMissing]};
  if (found.succeeded + found.failed + found.missing > 0) all.push_back(found);
}

}  // namespace

std::vector<Outcomes> outcomes_over_time(Cache& cache, Time since) {
  constexpr int64_t kMostPagesOfNews = 100;
  const Duration length = cache.core().now() - since;
  const Slice::Level level = length <= 3 * kHour  ? Slice::kOfMinute
                             : length <= 8 * kDay ? Slice::kOfHour
                                                  : Slice::kOfDay;
  SliceTree tree(cache.core().storage, SliceSource::kReader, kMostPagesOfNews);
  std::vector<Outcomes> all;
  add_outcomes(tree, tree.top(), level, since, all);
  return all;
}

}  // namespace jobcache
