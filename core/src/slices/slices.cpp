#include "slices/slices.hpp"

#include <algorithm>

namespace jobcache {
namespace {

// Reading so many jobs takes no longer than reading another note to skip some of them.
constexpr int64_t kFewJobsInSlice = 64;

Time deadline_in(Duration budget) {
  const Time now = steady_time();
  return now + std::min(budget, INT64_MAX - now);
}

struct StretchFinder {
  SliceTree& tree;
  Time since;
  Time until;
  const LatestStart& latest_wanted;
  const std::function<bool(Time, Time)>& each;

  bool give(Time first, Time last) const {
    return first > until || last < since || each(std::max(first, since), std::min(last, until));
  }

  bool search(Slice& slice) const {
    if (slice.start > until || slice.end() <= since) return true;
    Time first = slice.start;
    Time last = slice.end() - 1;
    if (!slice.stale) {
      ClassTotals matching;
      int64_t jobs = 0;
      for (const auto& [of_class, totals] : slice.digest.classes) {
        jobs += totals.jobs;
        const Time latest = latest_wanted(of_class);
        if (totals.first > latest) continue;
        // Of a class that is wanted only in part, it is not known how many jobs match.
        matching.add(totals.last <= latest ? totals
                                           : ClassTotals{.first = totals.first, .last = latest});
      }
      if (matching.first > matching.last) return true;
      first = matching.first;
      last = matching.last;
      if (first == last || jobs <= std::max(kFewJobsInSlice, 4 * matching.jobs))
        return give(first, last);
    }
    if (slice.level == Slice::kOfMinute || !tree.open(slice)) return give(first, last);
    return std::all_of(slice.parts.rbegin(), slice.parts.rend(),
                       [this](Slice& part) { return search(part); });
  }
};

}  // namespace

bool keep_slices(Core& core, Duration budget) {
  const Time deadline = deadline_in(budget);
  SliceTree tree(core.storage, SliceSource::kStore);
  if (!tree.has_feed()) return true;
  const bool is_done = tree.refresh(tree.top(), deadline);
  tree.save(core.stamp());
  return is_done;
}

std::optional<std::set<uint64_t>> bases_in_use(Core& core, Duration budget) {
  const Time deadline = deadline_in(budget);
  SliceTree tree(core.storage, SliceSource::kStore);
  // Without a feed no progress is kept, so that a budget would never suffice.
  tree.refresh(tree.top(), tree.has_feed() ? deadline : INT64_MAX);
  if (tree.top().stale) return std::nullopt;
  return std::move(tree.top().digest.bases);
}

bool for_each_stretch(SliceTree& tree, Time since, Time until, const LatestStart& latest_wanted,
                      const std::function<bool(Time, Time)>& each) {
  return StretchFinder{tree, since, until, latest_wanted, each}.search(tree.top());
}

}  // namespace jobcache
