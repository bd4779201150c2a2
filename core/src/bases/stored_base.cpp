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

namespace jobcache {
namespace {

constexpr std::string_view kBasePrefix = "base ";
constexpr int kBitsOfSeconds = 34;
constexpr size_t kBasesInPage = 1000;

constexpr int kOwnerField = kFirstOwnField;
constexpr uint64_t kUnknownOwner = 2;  // Of a base of format 2. No job has it.

// Group 1 holds the second copy where the plugin keeps no spares, and in format 2.
std::string base_group(uint64_t id, int number) {
  return concat(kBasePrefix, hex(id), "/", number);
}

uint64_t base_id_in(std::string_view digits) {
  uint64_t id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id, 16);
  return id;
}

Fact base_copy(uint64_t id, int group, const BaseContent& content) {
  Fact fact = new_fact(Space::kNotes, Kind::kBase, base_group(id, group), {}, {content.time});
  fact.started = content.start;
  MapPacker summary;
  summary.numbered(kOwnerField).unsigned_integer(content.owner);
  seal(fact, std::move(summary), Packer().binary(content.text).take());
  return fact;
}

bool take_copy(StoredBase& base, const Fact& copy) {
  if (!intact(copy, true)) return false;
  if (base.content) return true;
  base.size = copy.payload.size();
  base.content = {copy.started, copy.time,
                  Summary(copy)[kOwnerField].unsigned_integer().value_or(kUnknownOwner),
                  std::string(Value::trusted(payload_of(copy)).text())};
  return true;
}

std::string spare_of(const Fact& first) {
  MapPacker spare;
  spare["start"].integer(first.started);
  spare["time"].integer(first.time);
  spare["summary"].binary(first.summary);
  spare["payload"].binary(first.payload);
  return spare.take();
}

// A backend may refuse to touch a damaged copy at all, which must stop nothing else.
template <class Step>
auto unless_refused(const Step& step) -> decltype(step()) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.code() != Error::kFailed) throw;
    return {};
  }
}

bool take_spare(StoredBase& base, std::string_view bytes) {
  Value spare;
  try {
    spare = Value::checked(bytes, "a spare");
  } catch (const Error&) {
    return false;
  }
  Fact first = new_fact(Space::kNotes, Kind::kBase, base_group(base.id, 0), {},
                        {spare["time"].integer_or(0)});
  first.started = spare["start"].integer_or(0);
  first.summary = spare["summary"].text();
  first.payload = spare["payload"].text();
  return take_copy(base, first);
}

void read_second_copy(Store& store, StoredBase& base) {
  const auto spares = unless_refused([&] { return store.read_spare(hex(base.id)); });
  base.has_second = !spares.empty();
  for (const std::string& spare : spares) base.has_second &= take_spare(base, spare);
  if (!spares.empty() && std::ranges::none_of(spares, &std::string::empty) && base.content) return;
  const std::string group = base_group(base.id, 1);
  const ReadQuery query{Space::kNotes, {&group, 1}, kinds(Kind::kBase), kinds(Kind::kBase)};
  for (const Fact& copy : unless_refused([&] { return store.read(query); })) {
    base.has_second = take_copy(base, copy);
    base.second_is_near = store.keeps_spares();
  }
}

void erase_base_group(Store& store, uint64_t id, int number) {
  Erasure group{Space::kNotes, base_group(id, number), INT64_MAX};
  store.erase({&group, 1});
}

}  // namespace

Time base_start(uint64_t tree, Time time) {
  const Time seconds = std::clamp<Time>(time / kSecond, 0, (Time{1} << kBitsOfSeconds) - 1);
  return kFirstHiddenStart + static_cast<Time>((tree << kBitsOfSeconds) % kFirstHiddenStart) +
         seconds;
}

bool is_of_tree(Time start, uint64_t tree) {
  return start >> kBitsOfSeconds == base_start(tree, 0) >> kBitsOfSeconds;
}

uint64_t as_base_owner(std::string_view jid) { return hash(jid) | 1; }

Fact base_state_fact(uint64_t id, Time start, BaseState state) {
  Fact fact = new_fact(Space::kNotes, Kind::kBaseState, base_group(id, 0), {}, {});
  fact.rank = static_cast<int>(state);
  fact.started = start;
  seal(fact);
  return fact;
}

std::optional<StoredBase> create_base(Store& store, BaseContent content) {
  const std::string moment =
      concat(system_time(), " ", steady_time(), " ", getpid(), content.owner);
  const uint64_t id = hash(content.text, hash(moment)) | 1;
  std::vector facts{base_copy(id, 0, content),
                    base_state_fact(id, content.start, BaseState::kOpen)};
  if (store.keeps_spares()) {
    const auto put_spare = [&] {
      store.put_spare(hex(id), spare_of(facts[0]));
      return true;
    };
    if (!unless_refused(put_spare)) return std::nullopt;
  } else {
    facts.push_back(base_copy(id, 1, content));
  }
  store.put(facts);
  return StoredBase{id, BaseState::kOpen, std::move(content), facts[0].payload.size(), true, true};
}

std::vector<StoredBase> read_bases(Store& store, std::span<const uint64_t> ids, BaseDetail detail) {
  std::vector<StoredBase> bases(ids.size());
  std::vector<std::string> groups;
  std::map<std::string, StoredBase*> of_group;
  for (size_t i = 0; i < ids.size(); ++i) {
    bases[i].id = ids[i];
    of_group[groups.emplace_back(base_group(ids[i], 0))] = &bases[i];
  }
  const Kinds copies = detail == BaseDetail::kState ? 0 : kinds(Kind::kBase);
  const ReadQuery query{Space::kNotes, groups, copies | kinds(Kind::kBaseState), copies};
  for (const Fact& fact : unless_refused([&] { return store.read(query); })) {
    const auto found = of_group.find(fact.job);
    if (found == of_group.end()) continue;
    StoredBase& base = *found->second;
    if (fact.kind == Kind::kBase) {
      base.has_first = take_copy(base, fact);
    } else if (intact(fact, false)) {
      base.state = static_cast<BaseState>(fact.rank);
    }
  }
  for (StoredBase& base : bases) {
    if (detail == BaseDetail::kAllCopies || (copies != 0 && !base.content))
      read_second_copy(store, base);
  }
  return bases;
}

StoredBase read_base(Store& store, uint64_t id, BaseDetail detail) {
  return std::move(read_bases(store, {&id, 1}, detail)[0]);
}

std::vector<uint64_t> list_bases(Store& store) {
  std::vector<uint64_t> ids = list_bases(store, kFirstHiddenStart, INT64_MAX, SIZE_MAX);
  for (const std::string& name : unless_refused([&] { return store.list_spares(); })) {
    if (const uint64_t id = base_id_in(name); id != 0) ids.push_back(id);
  }
  sort_distinct(ids);
  return ids;
}

std::vector<uint64_t> list_bases(Store& store, Time first, Time end, size_t limit) {
  std::vector<uint64_t> ids;
  ScanQuery query{Space::kNotes, true, {end, {}}, std::min(limit, kBasesInPage)};
  for (bool more = true; more && ids.size() < limit;) {
    const std::vector<Position> page = store.scan_with_hidden(query);
    for (const Position& group : page) {
      if (group.started < first || !group.job.starts_with(kBasePrefix)) continue;
      ids.push_back(base_id_in(std::string_view(group.job).substr(kBasePrefix.size())));
    }
    more = page.size() == query.limit && page.back().started >= first;
    if (more) query.after = page.back();
  }
  sort_distinct(ids);
  return ids;
}

// A closed base is looked for no more, so its start may move to the front.
void close_base(Store& store, uint64_t id) {
  store.put({{base_state_fact(id, kFirstHiddenStart, BaseState::kClosed)}});
}

void erase_base(Store& store, uint64_t id) {
  erase_base_group(store, id, 1);
  if (store.keeps_spares()) store.put_spare(hex(id), {});
  erase_base_group(store, id, 0);
}

// A damaged fact would win against its own replacement, so its group is erased first. The second
// copy comes first, so that there is a sound one meanwhile.
bool mend_base(Store& store, const StoredBase& base) {
  const auto mend_second = [&] {
    if ((base.has_second && !base.second_is_near) || !base.content) return true;
    if (store.keeps_spares()) {
      store.put_spare(hex(base.id), spare_of(base_copy(base.id, 0, *base.content)));
    } else {
      erase_base_group(store, base.id, 1);
      store.put({{base_copy(base.id, 1, *base.content)}});
    }
    return true;
  };
  const auto mend_first = [&] {
    if (base.has_first && base.state) return true;
    if (base.content) {
      erase_base_group(store, base.id, 0);
      store.put({{base_copy(base.id, 0, *base.content)}});
    }
    close_base(store, base.id);
    return true;
  };
  return unless_refused(mend_second) && unless_refused(mend_first);
}

}  // namespace jobcache
