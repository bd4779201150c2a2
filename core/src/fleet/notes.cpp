#include "fleet/notes.hpp"

#include <algorithm>
#include <set>

#include "base/hash.hpp"
#include "base/items.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

constexpr uint64_t kRecordGroups = 64;
constexpr size_t kRecordsInPut = 500;  // Workers wait while a put is made.
constexpr size_t kMostKeysInRead = 2000;
// What a store holds when it is first followed is history, but for so long before.
constexpr Duration kRecent = 10 * kMinute;
const std::string kFollowerGroup = "jobcache: follower";
const std::string kParkedGroup = "jobcache: parked records";

enum RecordField { kRecordField = kFirstOwnField, kParkedMinionField };
enum FollowerField {
  kCursorField = kFirstOwnField,
  kScannedStartField,
  kScannedJobField,
  kCaughtUpField,
  kNextCheckField,
  kHistoryUntilField,
  kHistoryNotedField,
  kDamagedJobsField,
  kEditsField,
  kRecordsLostField,
  kMastersField
};

std::string numbered_group(uint64_t number) { return concat("jobcache: minions ", number); }

Fact versioned_fact(Kind kind, std::string_view group, std::string_view key, int64_t version,
                    Time now, MapPacker summary) {
  Fact fact = new_fact(Space::kNotes, kind, group, key, {now, {}});
  fact.rank = -version;
  seal(fact, std::move(summary));
  return fact;
}

// Past the spool and the mirrors: only the store can say who came first.
std::vector<jobcache_receipt> put_versions(Core& core, std::span<const Fact> facts) {
  std::vector<jobcache_receipt> receipts;
  if (!facts.empty()) core.storage.with_store([&](Store& store) { receipts = store.put(facts); });
  return receipts;
}

}  // namespace

Error store_is_down() {
  return {Error::kUnavailable, "the store is unreachable; the log names the cause"};
}

std::string record_group_of(std::string_view minion) {
  return numbered_group(hash(minion) % kRecordGroups);
}

std::string states_group_of(std::string_view minion) {
  return concat("jobcache: states ", hash(minion) % kRecordGroups);
}

Facts read_records(Storage& storage, std::span<const std::string> minions) {
  std::vector<std::string> groups;
  for (const std::string& minion : minions) groups.push_back(record_group_of(minion));
  for (uint64_t i = 0; minions.empty() && i < kRecordGroups; ++i)
    groups.push_back(numbered_group(i));
  sort_distinct(groups);
  if (minions.size() > kMostKeysInRead) minions = {};
  return storage.read({Space::kNotes, groups, kinds(Kind::kMinion), 0, minions});
}

MinionRecord record_of(const Fact& fact, RecordParts parts) {
  return unpacked_record(fact.key, Summary(fact)[kRecordField], parts);
}

bool is_untroubled(const Fact& fact) { return is_untroubled(Summary(fact)[kRecordField]); }

Fact record_fact(const std::string& minion, const MinionRecord& record, int64_t version, Time now) {
  MapPacker summary;
  summary.numbered(kRecordField).raw(packed(record));
  return versioned_fact(Kind::kMinion, record_group_of(minion), minion, version, now,
                        std::move(summary));
}

bool edit_records(Core& core, std::span<const std::string> minions, const RecordEdit& edit) {
  // Each read then asks few groups for their keys.
  std::vector<std::pair<std::string, std::string>> waiting;
  for (const std::string& minion : minions) waiting.emplace_back(record_group_of(minion), minion);
  sort_distinct(waiting);
  std::map<std::string, int64_t> beaten_by;  // The version that a put of the minion's met.
  bool met_damage = false;
  while (!waiting.empty()) {
    std::vector<std::string> some;
    for (; !waiting.empty() && some.size() < kRecordsInPut; waiting.pop_back()) {
      some.push_back(std::move(waiting.back().second));
    }
    const Facts read = read_records(core.storage, some);
    if (read.partial) throw store_is_down();
    std::map<std::string_view, const Fact*> stored;
    for (const Fact& fact : read.facts) stored[fact.key] = &fact;

    const Time now = core.now();
    std::vector<Fact> changed;
    for (const std::string& minion : some) {
      const Fact* old = stored[minion];
      MinionRecord record = old != nullptr ? record_of(*old) : MinionRecord();
      const bool is_lost =
          old == nullptr && (beaten_by.contains(minion) ||
                             std::ranges::count(read.damaged, record_group_of(minion)) > 0);
      if (is_lost) record.lost = now;
      met_damage = met_damage || is_lost;
      edit(minion, record, old == nullptr);
      if (old != nullptr && packed(record) == Summary(*old)[kRecordField].bytes()) continue;
      const int64_t version = old != nullptr ? -old->rank : is_lost ? beaten_by[minion] : 0;
      changed.push_back(record_fact(minion, record, version + 1, now));
    }
    const std::vector<jobcache_receipt> receipts = put_versions(core, changed);
    for (size_t i = 0; i < changed.size(); ++i) {
      if (receipts[i].verdict != JOBCACHE_KEPT) continue;
      beaten_by[changed[i].key] = -receipts[i].rank;
      waiting.emplace_back(changed[i].job, changed[i].key);
    }
  }
  return met_damage;
}

FollowerNote read_follower_note(Storage& storage) {
  const std::string groups[] = {kFollowerGroup, kParkedGroup};
  Facts read = storage.read({Space::kNotes, groups, kinds(Kind::kFollower, Kind::kParkedMinion)});
  if (read.partial) throw store_is_down();
  std::vector<Fact> parked;
  for (Fact& fact : read.facts) {
    if (fact.kind == Kind::kParkedMinion) parked.push_back(std::move(fact));
  }
  if (read.facts.size() == parked.size()) return {.parked = std::move(parked)};
  const Summary summary(read.facts.front());
  FollowerNote note{.bookmark = {std::string(summary[kCursorField].text())},
                    .caught_up = summary.integer(kCaughtUpField),
                    .next_check = summary.integer(kNextCheckField),
                    .history_until = summary.integer(kHistoryUntilField),
                    .history_noted = summary.integer(kHistoryNotedField),
                    .records_lost = summary.integer(kRecordsLostField),
                    .edits = summary.integer(kEditsField),
                    .version = -read.facts.front().rank,
                    .parked = std::move(parked)};
  if (const Value job = summary[kScannedJobField]) {
    note.bookmark.scanned_to = {summary.integer(kScannedStartField), std::string(job.text())};
  }
  for (const auto& [jid, time] : summary[kDamagedJobsField].entries()) {
    note.damaged.emplace(jid.text(), time.integer_or(0));
  }
  for (const auto& [master, times] : summary[kMastersField].entries()) {
    Items in(times);
    note.masters[std::string(master.text())] = {in.integer(), in.integer(), in.integer()};
  }
  return note;
}

Fact parked_fact(const std::string& minion, const MinionRecord& record, Time now) {
  const std::string bytes = packed(record);
  MapPacker summary;
  summary.numbered(kRecordField).raw(bytes);
  summary.numbered(kParkedMinionField).text(minion);
  return versioned_fact(Kind::kParkedMinion, kParkedGroup, hex(hash(bytes, hash(minion))), 0, now,
                        std::move(summary));
}

std::map<std::string, MinionRecord> parked_records(const FollowerNote& note, Time now) {
  std::map<std::string, MinionRecord> records;
  for (const Fact& fact : note.parked) {
    const Summary summary(fact);
    const std::string minion(summary[kParkedMinionField].text());
    merge(records[minion], unpacked_record(minion, summary[kRecordField]), now);
  }
  return records;
}

FollowerNote edit_follower_note(Core& core, const std::function<void(FollowerNote&)>& change) {
  bool exists = false;
  core.storage.with_store([&exists](Store& store) { exists = store.exists(); });
  if (!exists) return {.history_until = core.now() - kRecent};
  for (int64_t beaten_by = 0;;) {
    FollowerNote note = read_follower_note(core.storage);
    if (note.version == 0) note.history_until = note.history_noted = core.now() - kRecent;
    change(note);
    note.version = std::max(note.version, beaten_by) + 1;
    MapPacker summary;
    summary.numbered(kCursorField).binary(note.bookmark.cursor);
    if (const auto& position = note.bookmark.scanned_to) {
      summary.numbered(kScannedStartField).integer(position->started);
      summary.numbered(kScannedJobField).text(position->job);
    }
    summary.numbered(kCaughtUpField).integer(note.caught_up);
    summary.numbered(kNextCheckField).integer(note.next_check);
    summary.numbered(kHistoryUntilField).integer(note.history_until);
    summary.numbered(kHistoryNotedField).integer(note.history_noted);
    Packer& damaged = summary.numbered(kDamagedJobsField).map(note.damaged.size());
    for (const auto& [jid, time] : note.damaged) damaged.text(jid).integer(time);
    summary.numbered(kRecordsLostField).integer(note.records_lost);
    summary.numbered(kEditsField).integer(note.edits);
    Packer& masters = summary.numbered(kMastersField).map(note.masters.size());
    for (const auto& [name, master] : note.masters) {
      masters.text(name).array(3).integer(master.shipped_until);
      masters.integer(master.missed).integer(master.awaited);
    }
    const Fact fact = versioned_fact(Kind::kFollower, kFollowerGroup, {}, note.version, core.now(),
                                     std::move(summary));
    const jobcache_receipt receipt = put_versions(core, {&fact, 1}).front();
    if (receipt.verdict != JOBCACHE_KEPT) return note;
    beaten_by = -receipt.rank;
  }
}

}  // namespace jobcache
