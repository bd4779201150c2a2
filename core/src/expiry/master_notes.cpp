#include "expiry/master_notes.hpp"

#include <algorithm>

#include "expiry/policy.hpp"
#include "facts/seal.hpp"
#include "fleet/notes.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

enum NoteField {
  kPolicyField = kFirstOwnField,
  kShippedUntilField,
  kClockField = 5,
  kProgressField
};

constexpr Duration kCurrentFor = 3 * kHour;
constexpr Duration kKnownFor = 30 * kDay;

Fact note_fact(const MasterNote& note, std::string_view group) {
  Fact fact = new_fact(Space::kNotes, Kind::kPolicy, group, {}, {note.time, note.master});
  fact.rank = INT64_MAX - note.time;
  MapPacker summary;
  summary.numbered(kPolicyField).string(note.policy);
  summary.numbered(kShippedUntilField).integer(*note.shipped_until);
  summary.numbered(kClockField).raw(note.clock);
  summary.numbered(kProgressField).raw(note.progress);
  seal(fact, std::move(summary));
  return fact;
}

bool is_long_gone(const MasterNote& note, const ExpiryClock& clock, Time now) {
  return clock.when_aged(clock.heard_from(note.master, note.time), kKnownFor) < now;
}

}  // namespace

bool MasterNote::is_current(Time now) const { return !policy.empty() && time >= now - kCurrentFor; }

std::vector<MasterNote> read_notes(Store& store) {
  std::vector<MasterNote> notes;
  JobWalker walker([&store](const ScanQuery& query) { return Page{store.scan(query)}; },
                   [&store](const ReadQuery& query) { return Facts{store.read(query)}; });
  std::vector<Place> groups;
  walker.for_each_page({.spaces = {Space::kNotes}}, [&](std::vector<Place>& page) {
    for (Place& place : page) {
      if (!is_followers(place.position.job)) groups.push_back(std::move(place));
    }
    return true;
  });
  walker.for_each_job(groups, [&](const Place& place, auto facts) {
    const auto& [started, group] = place.position;
    MasterNote& note = notes.emplace_back(MasterNote{group, group, 0, started});
    for (const Fact& fact : facts) {
      if (!intact(fact, false)) continue;
      // In older stores a trial write is a claim.
      note.has_unknown |=
          fact.kind != Kind::kPolicy && fact.kind != Kind::kTrial && !is_reservation(fact);
      if (fact.kind != Kind::kPolicy) continue;
      const Summary summary(fact);
      note.master = fact.master;
      note.time = fact.time;
      note.policy = summary[kPolicyField].text();
      if (summary[kShippedUntilField]) note.shipped_until = summary.integer(kShippedUntilField);
      note.clock = summary[kClockField].bytes();
      note.progress = summary[kProgressField].bytes();
    }
    return true;
  });
  std::ranges::sort(notes, {}, &MasterNote::master);
  return notes;
}

std::vector<MasterNote> read_notes(Core& core) {
  std::vector<MasterNote> notes;
  core.storage.with_store([&notes](Store& store) { notes = read_notes(store); });
  return notes;
}

std::vector<MasterPolicy> noted_policies(Core& core) {
  std::vector<MasterPolicy> policies;
  for (const MasterNote& note : read_notes(core)) {
    if (note.group != note.master || !note.is_current(core.now())) continue;
    policies.push_back({note.master, note.policy});
  }
  return policies;
}

void write_note(Core& core, const std::vector<MasterNote>& notes, const ExpiryClock& clock,
                std::string progress) {
  const Time now = core.now();
  const MasterNote note{.master = core.options.master,
                        .time = now,
                        .policy = policy_of(core.options),
                        .shipped_until = core.storage.shipped_until(now),
                        .clock = clock.packed(),
                        .progress = std::move(progress)};
  const std::string spare = note.master.substr(0, JOBCACHE_MAX_NAME - 1) + "~";
  const bool start_afresh = std::ranges::any_of(notes, [&](const MasterNote& old) {
    return old.master == note.master && !old.has_unknown &&
           (old.started < now - kHour || old.time > now || old.group == spare ||
            (old.time == now && (old.policy != note.policy || old.progress != note.progress)));
  });
  core.storage.with_store([&](Store& store) {
    if (!store.exists()) return;
    const auto put = [&](const std::string& group) { store.put({{note_fact(note, group)}}); };
    const auto erase = [&](const std::string& group) {
      Erasure erasure{Space::kNotes, group, INT64_MAX};
      store.erase({&erasure, 1});
    };
    if (!start_afresh) return put(note.master);
    // So its start moves along with the clock, and holds on to no old part of the store. Meanwhile
    // a spare keeps this master known.
    put(spare);
    erase(note.master);
    put(note.master);
    erase(spare);
  });
}

void erase_old_notes(Core& core, const std::vector<MasterNote>& notes, const ExpiryClock& clock,
                     std::string_view forgotten) {
  const Time now = core.now();
  std::vector<Erasure> erasures;
  for (const MasterNote& note : notes) {
    if (note.has_unknown || (!is_long_gone(note, clock, now) && note.master != forgotten)) continue;
    // A note that cannot be read has no time to go by.
    erasures.push_back({Space::kNotes, note.group, note.policy.empty() ? INT64_MAX : note.time});
  }
  if (!erasures.empty()) core.storage.with_store([&](Store& store) { store.erase(erasures); });
}

Time unshipped_since(const Core& core, const std::vector<MasterNote>& notes,
                     const ExpiryClock& clock) {
  const Time now = core.now();
  Time oldest = INT64_MAX;
  for (const MasterNote& note : notes) {
    if (note.master == core.options.master || is_long_gone(note, clock, now)) continue;
    // A note from the future tells nothing.
    const Time since = note.time > now + kHour ? 0 : note.shipped_until.value_or(note.time);
    oldest = std::min(oldest, since);
  }
  return oldest;
}

}  // namespace jobcache
