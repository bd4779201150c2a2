#include "expiry/tallying.hpp"

#include "facts/tally.hpp"

namespace jobcache {
namespace {

constexpr Duration kAgesTallied[] = {10 * kSecond, 3 * kMinute, 30 * kMinute, 3 * kHour};

std::vector<JobRange> ranges_due(std::optional<Time> last_pass, Time now) {
  if (!last_pass) return {{.newest_first = true, .after = Position::newest()}};
  std::vector<JobRange> ranges;
  for (const Duration age : kAgesTallied) {
    ranges.push_back(
        {.newest_first = true, .after = {now - age, {}}, .last = Position{*last_pass - age, {}}});
  }
  return ranges;
}

// False if the store has no room for it, which must not fail the expiry that makes room.
bool renew_tally(Round& round, const std::string& jid, int64_t returns) {
  Storage& storage = round.core.storage;
  if (tally_in(storage.read({.jobs = {&jid, 1}, .kinds = kAllButReturns}).facts, returns)) {
    return true;
  }
  const Facts whole = storage.read({.jobs = {&jid, 1}});
  if (whole.partial || !whole.damaged.empty()) return true;
  try {
    if (const std::optional<Fact> tally = tally_fact(whole.facts, round.now)) {
      storage.with_store([&](Store& store) { store.put({&*tally, 1}); });
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

bool Tallying::advance(Round& round) {
  if (round.is_dry()) return true;
  if (left_.empty()) {
    left_ = ranges_due(began_, round.now);
    began_ = round.now;
  }
  bool can_write = true;
  const auto each = [&](std::vector<Place>& page) {
    std::vector<std::string> jids;
    for (const Place& place : page) jids.push_back(place.position.job);
    const std::vector<int64_t> returns = round.core.storage.count_returns(jids);
    for (size_t i = 0; i < page.size(); ++i) {
      left_.back().after = page[i].position;
      if (returns[i] < kFewestReturnsTallied) continue;
      can_write = renew_tally(round, jids[i], returns[i]);
      if (!can_write || !round.has_time()) return false;
    }
    return round.has_time();
  };
  while (!left_.empty() && round.walker.for_each_page(left_.back(), each)) left_.pop_back();
  return left_.empty() || !can_write;
}

}  // namespace jobcache
