// Changes to the records that come from no job: keys, `forget`, `erase`, imports and repairs.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "fleet/changes.hpp"
#include "fleet/follower.hpp"
#include "fleet/news.hpp"
#include "fleet/notes.hpp"
#include "privacy/rules.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

// The feed does not show these, so those who keep the fleet in memory are told to read it again.
void edit_and_announce(Core& core, const std::vector<std::string>& minions,
                       const std::function<void(const std::string&, MinionRecord&)>& change,
                       Occasion::Kind kind = Occasion::Kind::kNoAnswer) {
  if (minions.empty()) return;
  const bool lost =
      edit_and_tell(core, minions, [&](auto& minion, auto& record, bool, auto& watch) {
        change(minion, record);
        watch.look({kind, core.now()});
      });
  edit_follower_note(core, [&](FollowerNote& note) {
    ++note.edits;
    note.next_check = 0;
    if (lost) note.bookmark = {};
  });
}

// A moment that is later than all that the record holds.
Time just_after(const MinionRecord& record, Time now) {
  return std::max(now, std::min(record.last_seen(), now + kClockSkew - 1) + 1);
}

bool is_named(const TroubleRecord& trouble, const std::vector<std::string>& globs) {
  const auto matches = [&](const std::string& text) {
    return std::ranges::count(globs, text) > 0 || any_glob_matches(globs, text);
  };
  return matches(trouble.id) || std::ranges::any_of(trouble.words.names, matches);
}

int64_t dismiss(MinionRecord& record, const std::vector<std::string>& globs, Time now) {
  const Time time = just_after(record, now);
  MinionRecord told{.dismissed = time};
  std::set<StateId> states;
  for (const auto& [key, trouble] : record.troubles) {
    if (key.kind == Trouble::Kind::kFlapping) continue;
    if (is_named(trouble, globs)) {
      told.evidence.proofs.push_back(proof_against(key, time));
      states.insert(key.state);
    } else if (key.kind == Trouble::Kind::kFailing) {
      told.dismissed = 0;
    }
  }
  if (!states.empty()) merge(record, std::move(told), now);
  return std::ssize(states);
}

int64_t blank_words(Troubles& troubles, const std::set<std::string>& jids) {
  const auto is_erased = [&jids](const Occurrence& each) { return jids.contains(each.jid); };
  int64_t count = 0;
  for (auto& [key, trouble] : troubles) {
    // A change has the words of the run that made it flap, if that came late.
    const bool may_have_words =
        key.kind == Trouble::Kind::kFlapping
            ? !trouble.id.empty() && std::ranges::any_of(trouble.streak.kept, is_erased)
            : is_erased(trouble.streak.kept.back());
    if (!may_have_words) continue;
    ++count;
    trouble.words = {.comment = "[jobcache: erased]"};
    if (!std::ranges::all_of(trouble.streak.kept, is_erased)) continue;
    trouble.id = trouble.words.comment;
    trouble.sls.clear();
  }
  return count;
}

int64_t blank_words(MinionRecord& record, const std::set<std::string>& jids) {
  return blank_words(record.troubles, jids) + blank_words(record.evidence.dropped, jids);
}

void import_records(Core& core, const std::multimap<std::string, const Fact*>& given) {
  const Options& options = core.options;
  // Their words were masked by the settings of another store.
  const bool redacts =
      !options.redact.empty() || !options.redact_text.empty() || has_store_rule(options.rules);
  std::vector<std::string> minions;
  for (const auto& entry : given) minions.push_back(entry.first);
  News news(core, {});
  const auto merge_given = [&](const std::string& minion, MinionRecord& record) {
    // A silence that comes with the import is history too.
    if (record.answers.empty()) record.noted = core.now();
    for (auto [each, end] = given.equal_range(minion); each != end; ++each) {
      MinionRecord other = record_of(*each->second);
      other.noted = 0;
      for (Troubles* troubles : {&other.troubles, &other.evidence.dropped}) {
        for (auto& entry : *troubles) {
          if (redacts) entry.second.words = {};
        }
      }
      news.merge_into(record, std::move(other));
    }
  };
  edit_and_announce(core, minions, merge_given, Occasion::Kind::kHistory);
}

// Time alone cannot tell an imported job from one that waits to be told, so each that is newer than
// the store's history gets a mark. A job that the store got otherwise gets none.
std::vector<Fact> import_marks(Core& core, std::span<const Fact> facts, Time history_until) {
  std::map<std::string, const Fact*> newest;
  for (const Fact& fact : facts) {
    if (fact.space != Space::kJobs || !makes_a_job(fact.kind) || fact.time <= history_until)
      continue;
    const Fact*& own = newest[fact.job];
    if (own == nullptr || fact.time > own->time) own = &fact;
  }
  std::vector<std::string> jids;
  for (const auto& entry : newest) jids.push_back(entry.first);
  const Facts stored = core.storage.read({.jobs = jids, .kinds = kinds(Kind::kLoad, Kind::kTold)});
  std::vector<Fact> marks;
  for (const auto& [jid, fact] : newest) {
    const auto own = facts_of(stored.facts, {Space::kJobs, {0, jid}});
    const auto is_live = [&](const Fact& each) {
      return each.kind == Kind::kLoad && each.time > history_until;
    };
    if (std::ranges::any_of(own, is_live) && std::ranges::none_of(own, is_import_mark)) continue;
    Fact& mark =
        marks.emplace_back(new_fact(Space::kJobs, Kind::kTold, jid, kImportKey, {fact->time}));
    mark.rank = -fact->time;
    seal(mark);
  }
  return marks;
}

}  // namespace

int64_t forget(Cache& cache, const std::string& minion, const std::vector<std::string>& states) {
  Core& core = cache.core();
  follow_to_the_end(core);
  if (minion.size() > JOBCACHE_MAX_NAME || read_records(core.storage, {&minion, 1}).facts.empty()) {
    throw Error(Error::kInvalid, concat("there is no minion ", in_quotes(minion),
                                        "; `jobcache minions` lists them"));
  }
  int64_t count = 1;
  edit_and_announce(core, {minion}, [&](const std::string&, MinionRecord& record) {
    if (states.empty()) {
      record.forgotten = just_after(record, core.now());
    } else {
      count = dismiss(record, states, core.now());
    }
  });
  return count;
}

void note_accepted_keys(Cache& cache, std::vector<std::string> minions) {
  Core& core = cache.core();
  const std::string& master = core.options.master;
  follow(core, 0);  // A roster may show that this master had a key.
  if (read_follower_note(core.storage).version == 0) return;  // There is no store yet.
  std::erase_if(minions,
                [](const auto& id) { return id.empty() || id.size() > JOBCACHE_MAX_NAME; });
  sort_distinct(minions);
  std::vector<std::string> held;
  for (const Fact& fact : read_records(core.storage).facts) {
    const MinionRecord record = record_of(fact, RecordParts::kCondition);
    const auto note = record.keys.find(master);
    if (note != record.keys.end() && note->second.held) held.push_back(fact.key);
  }
  std::ranges::sort(held);
  std::vector<std::string> changed;
  std::ranges::set_symmetric_difference(minions, held, std::back_inserter(changed));
  edit_and_announce(core, changed, [&](const std::string& minion, MinionRecord& record) {
    KeyNote& note = record.keys[master];
    note = {std::max(just_after(record, core.now()), note.time + 1),
            std::ranges::binary_search(minions, minion)};
  });
}

std::vector<jobcache_receipt> write_history(Core& core, std::span<const Fact> facts) {
  std::vector<Fact> others;
  std::multimap<std::string, const Fact*> records;
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kMinion) {
      records.emplace(fact.key, &fact);
    } else {
      others.push_back(fact);
    }
  }
  core.write({});  // It refuses if the settings forbid storing.
  const auto note_history = [&](FollowerNote& note) { note.history_noted = core.now(); };
  // The note goes first, for a follower that is at work, unless there is no store yet.
  bool noted = true;
  if (std::ranges::count(others, Space::kJobs, &Fact::space) > 0) {
    const FollowerNote note = edit_follower_note(core, note_history);
    noted = note.version > 0;
    std::ranges::move(import_marks(core, others, note.history_until), std::back_inserter(others));
  }
  const std::vector<jobcache_receipt> written = core.write(others);
  if (!noted) edit_follower_note(core, note_history);
  import_records(core, records);
  std::vector<jobcache_receipt> receipts;
  auto next = written.begin();
  for (const Fact& fact : facts) {
    receipts.push_back(fact.kind == Kind::kMinion ? jobcache_receipt{JOBCACHE_KEPT} : *next++);
  }
  return receipts;
}

void around_repair(Core& core, const std::function<bool()>& repair) {
  bool damaged = false;
  const auto start_again = [&] {
    edit_follower_note(core, [&](FollowerNote& note) {
      note.bookmark = {};
      note.caught_up = 0;
      if (damaged) note.records_lost = core.now();
      ++note.edits;
    });
  };
  try {
    damaged = !read_records(core.storage).damaged.empty();
    if (damaged) start_again();  // First too, in case the repair is killed.
  } catch (const Error&) {
    damaged = true;  // Some damage keeps a store from being used until it is repaired.
  }
  if (!repair()) return;
  start_again();
  follow_to_the_end(core);
}

int64_t erase_words(Core& core, std::span<const std::string> jids, bool dry_run) {
  const std::set<std::string> erased(jids.begin(), jids.end());
  std::vector<std::string> minions;
  int64_t count = 0;
  for (const Fact& fact : read_records(core.storage).facts) {
    MinionRecord record = record_of(fact);
    const int64_t blanked = blank_words(record, erased);
    if (blanked > 0) minions.push_back(fact.key);
    count += blanked;
  }
  if (dry_run) return count;
  edit_and_announce(core, minions,
                    [&](const std::string&, MinionRecord& record) { blank_words(record, erased); });
  // A console may have folded those jobs in before the follower did.
  if (minions.empty()) edit_follower_note(core, [](FollowerNote& note) { ++note.edits; });
  return count;
}

}  // namespace jobcache
