#include <jobcache/questions.hpp>
#include <mutex>

#include "core.hpp"
#include "slices/large_jobs.hpp"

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

// A limited reader may not see the stored digests, so it makes its own, once.
struct KeptDigests {
  std::mutex mutex;
  std::unique_ptr<SliceTree> tree;
  Time made = 0;
};

std::vector<Outcomes> outcomes_over_time(Cache& cache, Time since) {
  constexpr int64_t kMostPagesOfNews = 100;
  const Duration length = cache.core().now() - since;
  const Slice::Level level = length <= 3 * kHour  ? Slice::kOfMinute
                             : length <= 8 * kDay ? Slice::kOfHour
                                                  : Slice::kOfDay;
  Core& core = cache.core();
  std::vector<Outcomes> all;
  const auto read = [&](SliceTree& tree) {
    tree.known = digests_of_large_jobs(core);
    add_outcomes(tree, tree.top(), level, since, all);
  };
  if (!core.options.grant || core.options.grant->has_all_minions()) {
    SliceTree tree(core.storage, SliceSource::kReader, kMostPagesOfNews);
    read(tree);
    return all;
  }

  std::shared_ptr<KeptDigests> none;
  core.digests.compare_exchange_strong(none, std::make_shared<KeptDigests>());
  const std::shared_ptr<KeptDigests> kept = core.digests.load();
  const std::lock_guard lock(kept->mutex);
  std::unique_ptr<SliceTree> tree = std::move(kept->tree);  // Not put back if anything throws.
  if (tree && steady_time() - kept->made < kDay) {
    tree->catch_up();
  } else {
    tree = std::make_unique<SliceTree>(core.storage, SliceSource::kReader);
    kept->made = steady_time();
  }
  read(*tree);
  if (!tree->has_met_gaps()) kept->tree = std::move(tree);
  return all;
}

}  // namespace jobcache
