#include "bases/stored_base.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/hash.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/seal.hpp"
#include "store/store.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kBasePrefix = "base ";
constexpr int kBitsOfSeconds = 34;
constexpr size_t kBasesInPage = 1000;

std::string base_group(uint64_t id, size_t copy) { return concat(kBasePrefix, hex(id), "/", copy); }

Fact base_copy(uint64_t id, size_t copy, Time start, std::string_view packed_text, Stamp stamp) {
  Fact fact = new_fact(Space::kNotes, Kind::kBase, base_group(id, copy), {}, stamp);
  fact.started = start;
  seal(fact, {}, packed_text);
  return fact;
}

}  // namespace

Time base_start(uint64_t tree, Time time) {
  const Time seconds = std::clamp<Time>(time / kSecond, 0, (Time{1} << kBitsOfSeconds) - 1);
  return kFirstBaseStart + static_cast<Time>((tree << kBitsOfSeconds) % kFirstBaseStart) + seconds;
}

bool is_of_tree(Time start, uint64_t tree) {
  return start >> kBitsOfSeconds == base_start(tree, 0) >> kBitsOfSeconds;
}

bool is_base_group(const Position& position) {
  return position.started >= kFirstBaseStart && position.job.starts_with(kBasePrefix);
}

Fact base_state_fact(uint64_t id, Time start, BaseState state) {
  Fact fact = new_fact(Space::kNotes, Kind::kBaseState, base_group(id, 0), {}, {});
  fact.rank = static_cast<int>(state);
  fact.started = start;
  seal(fact);
  return fact;
}

StoredBase create_base(Store& store, uint64_t tree, std::string_view text, Stamp stamp) {
  const std::string moment = concat(system_time(), " ", steady_time(), " ", getpid(), stamp.master);
  const uint64_t id = hash(text, hash(moment)) | 1;
  const Time start = base_start(tree, stamp.time);
  const std::string packed = Packer().binary(text).take();
  const Fact facts[] = {base_copy(id, 0, start, packed, stamp),
                        base_copy(id, 1, start, packed, stamp),
                        base_state_fact(id, start, BaseState::kOpen)};
  store.put(facts);
  return {id, start, BaseState::kOpen, {facts[0], facts[1]}};
}

std::vector<StoredBase> read_bases(Store& store, std::span<const uint64_t> ids, bool with_texts) {
  std::vector<StoredBase> bases(ids.size());
  std::vector<std::string> groups;
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < 2 * ids.size(); ++i) {
    bases[i / 2].id = ids[i / 2];
    places[groups.emplace_back(base_group(ids[i / 2], i % 2))] = i;
  }
  const Kinds payloads = with_texts ? kinds(Kind::kBase) : 0;
  for (Fact& fact :
       store.read({Space::kNotes, groups, kinds(Kind::kBase, Kind::kBaseState), payloads})) {
    const auto place = places.find(fact.job);
    if (place == places.end()) continue;
    StoredBase& base = bases[place->second / 2];
    base.start = std::max(base.start, fact.started);
    if (!intact(fact, with_texts)) continue;
    if (fact.kind == Kind::kBaseState) {
      base.state = static_cast<BaseState>(fact.rank);
    } else {
      base.copies[place->second % 2] = std::move(fact);
    }
  }
  return bases;
}

std::vector<uint64_t> list_bases(Store& store, Time first, Time end, size_t limit) {
  std::vector<uint64_t> ids;
  ScanQuery query{Space::kNotes, true, {end, {}}, 2 * std::min(limit, kBasesInPage)};
  for (bool more = true; more && ids.size() / 2 < limit;) {
    const std::vector<Position> page = store.scan_with_bases(query);
    for (const Position& group : page) {
      if (!is_base_group(group) || group.started < first) continue;
      const std::string_view digits = std::string_view(group.job).substr(kBasePrefix.size());
      std::from_chars(digits.data(), digits.data() + digits.size(), ids.emplace_back(), 16);
    }
    more = page.size() == query.limit && page.back().started >= first;
    if (more) query.after = page.back();
  }
  sort_distinct(ids);
  return ids;
}

void close_base(Store& store, const StoredBase& base) {
  const Fact closed =
      base_state_fact(base.id, std::max(base.start, kFirstBaseStart), BaseState::kClosed);
  store.put({&closed, 1});
}

void erase_base(Store& store, uint64_t id) {
  Erasure groups[] = {{Space::kNotes, base_group(id, 0), INT64_MAX},
                      {Space::kNotes, base_group(id, 1), INT64_MAX}};
  store.erase(groups);
}

bool mend_base(Store& store, uint64_t id) {
  const StoredBase base = read_bases(store, {&id, 1}, true)[0];
  const Fact* twin = base.copy();
  if (twin == nullptr || base.is_sound()) return false;
  // The first group also goes for a state that is damaged, which leaves the base closed.
  const size_t copy = base.copies[1] ? 0 : 1;
  Erasure group{Space::kNotes, base_group(id, copy), INT64_MAX};
  store.erase({&group, 1});
  std::vector facts{base_copy(id, copy, base.start, payload_of(*twin), {twin->time, twin->master})};
  if (copy == 0) facts.push_back(base_state_fact(id, base.start, BaseState::kClosed));
  store.put(facts);
  return true;
}

}  // namespace jobcache
