#include "facts/roster.hpp"

#include "base/hash.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

enum RosterField {
  kMinionsField = kFirstOwnField,
  kDroppedField,
  kSyndicField,
  kBatchTargetField,
  kBatchTargetTypeField,
  kUncachedField,
  kExcusedField,
  kSyndicsField
};

// `minions` is that list as msgpack.
void seal_roster(Fact& fact, const Roster& roster, std::string_view minions) {
  MapPacker summary;
  summary.numbered(kMinionsField).raw(minions);
  if (!roster.dropped.empty()) summary.numbered(kDroppedField).texts(roster.dropped);
  if (!roster.syndic.empty()) summary.numbered(kSyndicField).text(roster.syndic);
  if (!roster.batch_target.empty()) {
    summary.numbered(kBatchTargetField).texts(roster.batch_target);
    summary.numbered(kBatchTargetTypeField).text(roster.batch_target_type);
  }
  if (roster.uncached) summary.numbered(kUncachedField).integer(1);
  if (!roster.excused.empty()) summary.numbered(kExcusedField).texts(roster.excused);
  if (roster.syndics != Roster::Syndics::kNone) {
    summary.numbered(kSyndicsField).integer(static_cast<int>(roster.syndics));
  }
  seal(fact, std::move(summary));
}

}  // namespace

Fact roster_fact(std::string_view jid, Roster roster, Stamp stamp) {
  for (auto* list : {&roster.minions, &roster.dropped, &roster.excused}) sort_distinct(*list);
  const std::string minions = Packer().texts(roster.minions).take();
  const std::string dropped = Packer().texts(roster.dropped).take();
  uint64_t digest = hash(minions, hash(dropped, hash(roster.syndic)));
  for (const std::string& target : roster.batch_target) digest = hash(target, digest);
  for (const std::string& name : roster.excused) digest = hash(name, ~digest);
  if (roster.uncached) digest = hash("uncached", digest);
  if (roster.syndics != Roster::Syndics::kNone) digest = hash(stamp.master, digest);
  Fact fact = new_fact(Space::kJobs, Kind::kRoster, jid, hex(digest), stamp);
  fact.digest = digest;
  if (roster.syndics == Roster::Syndics::kHeard) fact.rank = 0;

  seal_roster(fact, roster, minions);
  return fact;
}

Fact roster_under(const Fact& identity, const Roster& roster) {
  Fact fact = without_payload(identity);
  fact.summary.clear();
  seal_roster(fact, roster, Packer().texts(roster.minions).bytes());
  return fact;
}

Roster roster_of(const Fact& roster) {
  const Summary summary(roster);
  return {summary[kMinionsField].texts(),
          summary[kDroppedField].texts(),
          std::string(summary[kSyndicField].text()),
          summary[kBatchTargetField].texts(),
          std::string(summary[kBatchTargetTypeField].text()),
          summary.integer(kUncachedField) != 0,
          summary[kExcusedField].texts(),
          static_cast<Roster::Syndics>(summary.integer(kSyndicsField))};
}

void pack_roster(MapPacker& map, const Roster& roster) {
  map["minions"].texts(roster.minions);
  if (!roster.dropped.empty()) map["dropped"].texts(roster.dropped);
  if (!roster.syndic.empty()) map["syndic"].text(roster.syndic);
  if (!roster.batch_target.empty()) {
    map["batch_target"].texts(roster.batch_target);
    map["batch_target_type"].text(roster.batch_target_type);
  }
  if (roster.uncached) map["uncached"].boolean(true);
  if (!roster.excused.empty()) map["excused"].texts(roster.excused);
  if (roster.syndics != Roster::Syndics::kNone) {
    map["syndics"].string(roster.syndics == Roster::Syndics::kHeard ? "heard" : "awaited");
  }
}

Roster roster_in(Value map) {
  using enum Roster::Syndics;
  const std::string_view syndics = map["syndics"].text();
  return {map["minions"].texts(),
          map["dropped"].texts(),
          std::string(map["syndic"].text()),
          map["batch_target"].texts(),
          std::string(map["batch_target_type"].text()),
          map["uncached"].boolean() == true,
          map["excused"].texts(),
          syndics.empty()      ? kNone
          : syndics == "heard" ? kHeard
                               : kAwaited};
}

}  // namespace jobcache
