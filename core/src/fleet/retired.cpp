#include "fleet/retired.hpp"

#include <algorithm>
#include <map>

#include "fleet/changes.hpp"
#include "fleet/condition.hpp"
#include "fleet/notes.hpp"

namespace jobcache {
namespace {

constexpr size_t kMostRecordsMoved = 2000;
// A group is written anew once so large a part of it can go, which keeps the work linear.
constexpr size_t kPartOfGroup = 4;

// No stored job can bring such a minion back, and no master would list its key again.
bool has_left_before(const MinionRecord& record, Time time, const std::set<std::string>& masters) {
  Time last = std::max(record.last_seen(), record.forgotten);
  for (const auto& [master, note] : record.keys) {
    if (note.held && masters.contains(master)) return false;
    last = std::max(last, note.time);
  }
  for (const Streak* missed : {&record.missed_jobs, &record.missed_probes}) {
    if (!missed->empty()) last = std::max(last, missed->kept.back().time);
  }
  return last < time && is_retired(record) && !record.is_syndic && !has_waiting_changes(record);
}

// A store erases only whole groups. Gives false if the group has been written to since it was read.
bool replace_group(Core& core, std::span<const Fact> old, std::span<const Fact> facts) {
  const Time newest = std::ranges::max_element(old, {}, &Fact::time)->time;
  Erasure group{Space::kNotes, old.front().job, newest};
  core.storage.with_store([&](Store& store) {
    store.erase({&group, 1});
    if (group.erased && !facts.empty()) store.put(facts);
  });
  return group.erased;
}

// Those that stay are parked first, so neither a kill nor a question finds them gone. What the
// follower wrote meanwhile may be lost, so it is set back.
size_t delete_in_group(Core& core, const std::string& minion,
                       const std::function<bool(const MinionRecord&)>& has_left) {
  const FollowerNote before = read_follower_note(core.storage);
  const std::string groups[] = {record_group_of(minion), states_group_of(minion)};
  const Facts read = core.storage.read({Space::kNotes, std::span(groups, 1)});
  if (read.partial || !read.damaged.empty() || read.facts.empty()) return 0;

  const Time now =
      std::max(core.now(), std::ranges::max_element(read.facts, {}, &Fact::time)->time + 1);
  std::vector<Fact> staying;
  std::vector<Fact> parked;
  for (const Fact& fact : read.facts) {
    if (fact.kind != Kind::kMinion) return 0;  // A later release wrote it.
    const MinionRecord record = record_of(fact);
    if (has_left(record)) continue;
    staying.push_back(record_fact(fact.key, record, 1 - fact.rank, now));
    parked.push_back(parked_fact(fact.key, record, core.now() + kWaitOfParked));
  }
  if (!parked.empty()) core.storage.with_store([&](Store& store) { store.put(parked); });
  if (!replace_group(core, read.facts, staying)) return parked.size();
  edit_follower_note(core, [&](FollowerNote& note) {
    if (note.edits++ == before.edits) note.bookmark = before.bookmark;
  });

  const Facts lists = core.storage.read({Space::kNotes, std::span(groups).last(1)});
  std::vector<Fact> kept = lists.facts;
  std::erase_if(kept, [&](const Fact& list) {
    return !std::ranges::binary_search(staying, list.key, {}, &Fact::key);
  });
  if (kept.size() < lists.facts.size()) replace_group(core, lists.facts, kept);
  return parked.size();
}

}  // namespace

void delete_retired(Core& core, const std::set<std::string>& masters) {
  Time horizon = core.now() - kLapse;
  const Page oldest = core.storage.scan({.limit = 1});
  if (oldest.partial) return;
  for (const Position& job : oldest.jobs) horizon = std::min(horizon, job.started);
  const auto has_left = [&](const MinionRecord& record) {
    return has_left_before(record, horizon, masters);
  };

  struct Group {
    size_t records = 0;
    std::vector<std::string> left;
  };
  std::map<std::string, Group> groups;
  for (const Fact& fact : read_records(core.storage).facts) {
    Group& group = groups[fact.job];
    ++group.records;
    if (has_left(record_of(fact, RecordParts::kCondition))) group.left.push_back(fact.key);
  }
  size_t moved = 0;
  for (const auto& [name, group] : groups) {
    if (group.left.size() * kPartOfGroup < group.records) continue;
    if (moved >= kMostRecordsMoved) return;
    moved += delete_in_group(core, group.left.front(), has_left);
  }
}

}  // namespace jobcache
