#include "upkeep/policy_notes.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "facts/codec.hpp"
#include "facts/kinds.hpp"
#include "upkeep/stored_job.hpp"

namespace jobcache {
namespace {

constexpr int kPolicyField = kFirstOwnField;
constexpr Duration kRefreshAfter = kHour;
constexpr Duration kStaleAfter = 3 * kHour;

struct Note {
  std::string master;
  Time time = 0;
  std::string policy;        // Empty if the note cannot be read.
  bool has_unknown = false;  // It holds a fact of a later release, and is left to that to erase.
};

std::string packed(const Rule& rule) {
  MapPacker map;
  if (!rule.functions.empty()) map["function"].texts(rule.functions);
  if (!rule.users.empty()) map["user"].texts(rule.users);
  if (!rule.origins.empty()) {
    Packer& origins = map["origin"].array(rule.origins.size());
    for (const Origin origin : rule.origins) origins.string(name_of(origin));
  }
  if (rule.outcome != Rule::Outcome::kAny) {
    map["outcome"].string(rule.outcome == Rule::Outcome::kFailed ? "failed" : "succeeded");
  }
  if (rule.keep) map["keep"].seconds(*rule.keep);
  if (rule.store) {
    map["store"].string(*rule.store == Rule::Store::kOutcome ? "outcome" : "everything");
  }
  return map.take();
}

std::string policy_of(const Options& options) {
  MapPacker map;
  const Duration keep = options.keep.value_or(kForever);
  map["keep"].seconds(keep);
  map["keep_events"].seconds(options.keep_events.value_or(keep));
  map["abandon_after"].seconds(options.abandon_after);
  map["max_size"].integer(options.max_size);
  Packer& rules = map["rules"].array(options.rules.size());
  for (const Rule& rule : options.rules) rules.raw(packed(rule));
  std::vector<std::string> redact = options.redact;
  std::sort(redact.begin(), redact.end());
  map["redact"].texts(redact);
  return to_json(Value::trusted(map.take()));
}

Fact note_fact(const std::string& policy, Stamp stamp) {
  Fact fact = new_fact(Space::kNotes, Kind::kPolicy, stamp.master, {}, stamp);
  fact.rank = INT64_MAX - stamp.time;
  MapPacker summary;
  summary.numbered(kPolicyField).string(policy);
  seal(fact, std::move(summary));
  return fact;
}

std::vector<Note> read_notes(Store& store) {
  std::vector<Note> notes;
  JobWalker walker([&store](const ScanQuery& query) { return Page{store.scan(query)}; },
                   [&store](const ReadQuery& query) { return Facts{store.read(query)}; });
  walker.for_each_job({.spaces = {Space::kNotes}}, [&](const Place& place, auto facts) {
    Note& note = notes.emplace_back(Note{.master = place.position.job});
    for (const Fact& fact : facts) {
      if (!intact(fact, false)) continue;
      note.has_unknown |= fact.kind != Kind::kPolicy && !is_reservation(fact);
      if (fact.kind != Kind::kPolicy) continue;
      note.time = fact.time;
      note.policy = Summary(fact)[kPolicyField].text();
    }
    return true;
  });
  std::ranges::sort(notes, {}, &Note::master);
  return notes;
}

bool is_current(const Note& note, Time now) {
  return !note.policy.empty() && note.time >= now - kStaleAfter;
}

bool holds_nothing(Store& store) {
  return std::ranges::all_of(kExpiringSpaces, [&store](Space space) {
    return store.scan({.space = space, .limit = 1}).empty();
  });
}

// Returns the notes that stay.
std::vector<Note> erase_notes(Store& store, const std::function<bool(const Note&)>& goes) {
  std::vector<Note> notes = read_notes(store);
  std::vector<Erasure> erasures;
  for (const Note& note : notes) {
    // A note that cannot be read has no time to go by.
    const Time newest = note.policy.empty() ? INT64_MAX : note.time;
    if (goes(note) && !note.has_unknown) erasures.push_back({Space::kNotes, note.master, newest});
  }
  if (!erasures.empty()) store.erase(erasures);
  std::erase_if(notes, goes);
  return notes;
}

}  // namespace

std::vector<MasterPolicy> noted_policies(Core& core) {
  const Time now = core.now();
  std::vector<MasterPolicy> policies;
  core.storage.with_store([&](Store& store) {
    for (const Note& note : read_notes(store)) {
      if (is_current(note, now)) policies.push_back({note.master, note.policy});
    }
  });
  return policies;
}

void clear_old_notes(Core& core) {
  const Time now = core.now();
  core.storage.with_store([now](Store& store) {
    const bool empty = holds_nothing(store);
    erase_notes(store, [&](const Note& note) { return empty || !is_current(note, now); });
  });
}

std::vector<std::string> note_policy(Core& core) {
  const Stamp stamp = core.stamp();
  const std::string policy = policy_of(core.options);
  std::vector<std::string> differing;
  core.storage.with_store([&](Store& store) {
    const bool empty = holds_nothing(store);
    // The own note is erased rather than overwritten, so that its start moves along with the clock
    // and holds on to no old part of the store.
    const std::vector<Note> notes = erase_notes(store, [&](const Note& note) {
      if (empty || !is_current(note, stamp.time)) return true;
      return note.master == stamp.master &&
             (note.policy != policy || std::abs(stamp.time - note.time) > kRefreshAfter);
    });
    for (const Note& note : notes) {
      if (note.policy != policy) differing.push_back(note.master);
    }
    if (!empty && std::ranges::find(notes, stamp.master, &Note::master) == notes.end()) {
      const Fact fact = note_fact(policy, stamp);
      store.put({&fact, 1});
    }
  });
  return differing;
}

}  // namespace jobcache
