#include "expiry/clock_guard.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr Duration kJump = kDay;
constexpr Duration kHoldFor = 12 * kHour;

// A program may run upkeep only every few days. Then every other round waits, and not all of them.
bool is_jump(Time before, Time now, Time held_until) {
  const bool has_waited = held_until > before && now > before && now - before < 32 * kDay;
  return std::abs(now - before) >= kJump && !has_waited;
}

// The start of the newest job, but for those that a wrong clock may have just dated.
std::optional<Time> last_activity(Core& core, Time now) {
  std::optional<Time> newest;
  core.storage.with_store([&](Store& store) {
    for (const Space space : {Space::kJobs, Space::kEvents}) {
      for (const Position& job : store.scan({space, true, {now - kHour, {}}, 1})) {
        newest = std::max(newest.value_or(0), job.started);
      }
    }
  });
  return newest;
}

}  // namespace

void ClockGuard::hold(Time now, std::string cause) {
  hold_until_ = now + kHoldFor;
  cause_ = std::move(cause);
}

void ClockGuard::note_round(Time now) {
  const Time before = std::exchange(last_round_, now);
  if (before == 0 || !is_jump(before, now, hold_until_)) return;
  hold(now, concat("this master's clock jumped from ", iso_time(before), " to ", iso_time(now)));
}

std::optional<std::string> ClockGuard::check(Core& core, const std::vector<MasterNote>& notes) {
  const Time now = last_round_;
  if (!std::exchange(knows_last_round_, true)) {
    const auto own = std::ranges::find(notes, core.options.master, &MasterNote::master);
    const bool noted = own != notes.end() && !own->policy.empty();
    if (noted) hold_until_ = std::max(hold_until_, own->hold_until);
    const Time before = noted ? own->time : last_activity(core, now).value_or(now);
    if (is_jump(before, now, noted ? own->hold_until : 0)) {
      hold(now, concat("this master's clock says ", iso_time(now), ", but ",
                       noted ? "its last upkeep was at " : "the store was last used at ",
                       iso_time(before)));
    }
  }
  // A note that has changed since the last round tells what that master's clock says now.
  for (const MasterNote& note : notes) {
    Time& seen = peers_.try_emplace(note.group, note.time).first->second;
    if (std::exchange(seen, note.time) == note.time || now - note.time < kJump) continue;
    if (note.master == core.options.master) continue;
    hold(now, concat("the clock of master ", in_quotes(note.master),
                     " is over a day behind this one's"));
  }
  if (now >= hold_until_) return std::nullopt;
  return concat("automatic expiry waits for ", duration_text(kHoldFor), ", because ", cause_,
                ". Correct the clock; if it is right, `jobcache expire` acts at once");
}

}  // namespace jobcache
