#include "fleet/hearing.hpp"

#include <algorithm>
#include <cstdlib>

namespace jobcache {
namespace {

constexpr Duration kBetweenProgressNotes = 20 * kSecond;
constexpr Duration kFallenBehind = 3 * kMinute;  // Without an engine, a master notes once a minute.

// The wait begins when the master is missed, so that an outage of the whole store does not use it
// up.
Time given_up_at(const MasterProgress& master, const Options& options) {
  return (master.missed > 0 ? master.missed : master.shipped_until + kFallenBehind) +
         std::min(options.abandon_after, kLapse);
}

}  // namespace

bool note_progress(Masters& masters, const Options& options, Time shipped_until, Time now) {
  bool was_awaited = false;
  if (!options.spool_dir.empty()) {
    MasterProgress& own = masters[options.master];
    was_awaited = own.awaited > 0 && own.awaited <= shipped_until;
    if (was_awaited) own.awaited = 0;
    if (was_awaited || std::abs(shipped_until - own.shipped_until) >= kBetweenProgressNotes) {
      own.shipped_until = shipped_until;
    }
  }
  for (auto& [name, master] : masters) {
    if (now - master.shipped_until < kFallenBehind) {
      master.missed = 0;
    } else if (master.missed == 0 || master.missed > now + kClockSkew) {
      master.missed = now;
    }
  }
  std::erase_if(masters, [now](const auto& entry) {
    return entry.second.missed > 0 && now - entry.second.missed > kLapse;
  });
  return was_awaited;
}

Hearing hearing_of(const MinionRecord& record, const Masters& masters, const Options& options,
                   Time now) {
  Hearing hearing{now};
  for (const auto& [name, master] : masters) {
    if (name == options.master && !options.spool_dir.empty()) continue;
    const bool heard_it_last = !record.answers.empty() && record.answers.front().master == name;
    const auto key = record.keys.find(name);
    if (!heard_it_last && (key == record.keys.end() || !key->second.held)) continue;
    const Time given_up = given_up_at(master, options);
    if (now >= given_up) {
      if (heard_it_last) hearing.unheard = name;
    } else if (master.shipped_until < hearing.until) {
      hearing = {master.shipped_until, name, given_up, hearing.unheard};
    }
  }
  return hearing;
}

}  // namespace jobcache
