#include "fleet/streak.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"

namespace jobcache {

bool Streak::has(Time time) const { return std::ranges::count(kept, time, &Occurrence::time) > 0; }

int64_t Streak::jobs() const {
  int64_t count = in_gap;
  for (auto next = kept.begin(); next != kept.end(); ++next) {
    count += std::ranges::find(kept.begin(), next, next->jid, &Occurrence::jid) == next;
  }
  return count;
}

void Streak::add(Streak other) {
  if (other.empty()) return;
  std::tie(gap_end, in_gap) =
      std::max(std::pair(gap_end, in_gap), std::pair(other.gap_end, other.in_gap));
  exact = exact && other.exact;
  std::ranges::move(other.kept, std::back_inserter(kept));
  sort_distinct(kept);
  auto newest = kept.begin() + 1;
  while (newest != kept.end() && newest->time <= gap_end) ++newest;
  for (; kept.end() - newest > static_cast<ptrdiff_t>(kNewestKept); ++newest) {
    gap_end = newest->time;
    in_gap += newest->jid != newest[1].jid && newest->jid != kept.front().jid;
  }
  kept.erase(kept.begin() + 1, newest);
}

bool Streak::cut_before(Time time) {
  if (empty() || kept.front().time >= time) return false;
  std::erase_if(kept, [time](const Occurrence& each) { return each.time < time; });
  exact = gap_end < time;
  gap_end = in_gap = 0;
  return true;
}

}  // namespace jobcache
