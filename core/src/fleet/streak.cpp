#include "fleet/streak.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"
#include "base/units.hpp"

namespace jobcache {

bool Streak::has(std::string_view jid) const {
  return std::ranges::count(kept, jid, &Occurrence::jid) > 0;
}

int64_t Streak::jobs() const {
  int64_t count = in_gap;
  for (auto next = kept.begin(); next != kept.end(); ++next) {
    count += std::ranges::find(kept.begin(), next, next->jid, &Occurrence::jid) == next;
  }
  return count;
}

void Streak::add(Streak other) {
  if (other.empty()) return;
  // A peer's copy of the gap's last run is dated a moment after it, and must not count again.
  if (gap_end > 0 && kept.size() > 1 && other.kept.size() == 1) {
    const Time time = other.kept.front().time;
    const bool is_next = time > gap_end && time < std::min(gap_end + kSecond, kept[1].time);
    if (is_next && !has(other.kept.front().jid)) return;
  }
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
  // A streak that has been in a highstate must still say so.
  for (auto each = kept.begin(); each != newest && kept.front().scope == kNoScope; ++each) {
    kept.front().scope = each->scope;
  }
  kept.erase(kept.begin() + 1, newest);
}

Streak Streak::cut_before(Time time) {
  if (empty() || kept.front().time >= time) return {};
  const auto rest = std::ranges::lower_bound(kept, time, {}, &Occurrence::time);
  Streak before{{kept.begin(), rest}, gap_end, in_gap, exact};
  kept.erase(kept.begin(), rest);
  exact = gap_end < time;
  if (!exact) before.gap_end = before.in_gap = 0;
  gap_end = in_gap = 0;
  return before;
}

void Streak::redate(Time now) {
  if (empty() || kept.back().time <= now + kClockSkew) return;
  for (Occurrence& each : kept) each.time = std::min(each.time, now);
  gap_end = std::min(gap_end, now);
  sort_distinct(kept);
}

}  // namespace jobcache
