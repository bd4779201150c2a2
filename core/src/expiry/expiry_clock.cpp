#include "expiry/expiry_clock.hpp"

#include <algorithm>
#include <ctime>

#include "expiry/progress.hpp"

namespace jobcache {
namespace {

constexpr Duration kReadingError = kSecond;  // The clock and the uptime are not read at once.
constexpr size_t kMostGaps = 32;
constexpr Duration kPeerLivesFor = 3 * kHour;  // After its note last changed.

}  // namespace

Time later(Time time, Duration wait) { return time > kNever - wait ? kNever : time + wait; }

Duration uptime() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * kSecond + time.tv_nsec / 1000;
}

Duration ExpiryClock::advance(Reading now, bool simulated) {
  const Reading before = last_.value_or(now);
  last_ = now;
  std::erase_if(gaps_, [&](const Gap& gap) { return gap.begin >= now.time; });
  if (!gaps_.empty()) gaps_.back().end = std::min(gaps_.back().end, now.time);

  const Duration step = now.time - before.time;
  const Duration last_step = step == 0 ? last_step_ : std::exchange(last_step_, step);
  if (simulated && (step <= kHour || step / 2 <= last_step)) return 0;
  // After a reboot all of the uptime has passed, and the difference is less than that.
  const Duration passed = before.uptime == 0           ? 0
                          : now.uptime < before.uptime ? now.uptime
                                                       : now.uptime - before.uptime;
  if (step - passed <= kReadingError) return 0;
  add_gap({before.time + passed, now.time});
  return step - passed;
}

void ExpiryClock::add_gap(Gap gap) {
  gaps_.push_back(gap);
  if (gaps_.size() <= kMostGaps) return;
  // The shortest moves up to the next, which makes no date older.
  const auto length = [](const Gap& each) { return each.end - each.begin; };
  const auto shortest = std::ranges::min_element(gaps_.begin(), gaps_.end() - 1, {}, length);
  std::next(shortest)->begin -= length(*shortest);
  gaps_.erase(shortest);
}

void ExpiryClock::compare(const std::map<std::string, Time>& notes) {
  const Time now = last_.value_or(Reading{}).time;
  std::erase_if(peers_, [&](const auto& peer) { return !notes.contains(peer.first); });
  lead_ = 0;
  for (const auto& [master, noted] : notes) {
    Peer& peer = peers_.try_emplace(master, Peer{noted, now}).first->second;
    if (peer.noted != noted || peer.seen > now) peer = {noted, now};
    if (now - peer.seen >= kPeerLivesFor || peer.seen - noted <= lead_) continue;
    lead_ = peer.seen - noted;
    slowest_master_ = master;
  }
}

Time ExpiryClock::when_aged(Time date, Duration age) const {
  for (const Gap& gap : gaps_) {
    if (gap.end <= date) continue;
    if (gap.begin - date > age) break;
    age -= std::max<Duration>(gap.begin - date, 0);
    date = gap.end;
  }
  return later(later(date, age), lead_);
}

Time ExpiryClock::heard_from(const std::string& master, Time noted) const {
  const auto peer = peers_.find(master);
  return peer == peers_.end() ? noted : std::min(noted, peer->second.seen);
}

std::string ExpiryClock::packed() const {
  const Reading last = last_.value_or(Reading{});
  ProgressWriter out;
  out(last.time, last.uptime, last_step_, std::ssize(gaps_));
  for (const Gap& gap : gaps_) out(gap.begin, gap.end);
  for (const auto& [master, peer] : peers_) out(master, peer.noted, peer.seen);
  return out.take();
}

ExpiryClock ExpiryClock::unpacked(Value packed) {
  ExpiryClock clock;
  ProgressReader in(packed);
  if (!in.has_more()) return clock;
  Reading& last = clock.last_.emplace(Reading{});
  int64_t gaps = 0;
  in(last.time, last.uptime, clock.last_step_, gaps);
  while (gaps-- > 0 && in.has_more()) {
    Gap& gap = clock.gaps_.emplace_back();
    in(gap.begin, gap.end);
  }
  for (std::string master; in.has_more();) {
    in(master);
    in(clock.peers_[master].noted, clock.peers_[master].seen);
  }
  return clock;
}

}  // namespace jobcache
