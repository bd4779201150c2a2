// Where the records and the follower's own notes are stored, and how two writers take turns.
//
// Each is one fact of Space::kNotes, whose rank is minus its version. All else that ranks it is
// constant, and a tie leaves the incumbent. So a put of the next version fails if another writer
// came first, on any backend, and the loser reads again.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core.hpp"
#include "fleet/hearing.hpp"
#include "fleet/record.hpp"
#include "fleet/steps.hpp"

namespace jobcache {

// Whether a group of notes is the follower's, and so no master's.
inline bool is_followers(std::string_view group) { return group.starts_with("jobcache: "); }

// The facts of these minions' records, or of all; sorted by identity.
Facts read_records(Storage& storage, std::span<const std::string> minions = {});
std::string record_group_of(std::string_view minion);
std::string states_group_of(std::string_view minion);  // See last_states.hpp.
inline bool holds_records(std::string_view group) {
  return group.starts_with("jobcache: minions ");
}

// Throws kFailed for a damaged fact.
MinionRecord record_of(const Fact& fact, RecordParts parts = RecordParts::kAll);
bool is_untroubled(const Fact& fact);
Fact record_fact(const std::string& minion, const MinionRecord& record, int64_t version, Time now);

// Runs again if another writer came first. `is_new` if the minion had no record.
using RecordEdit =
    std::function<void(const std::string& minion, MinionRecord& record, bool is_new)>;
// Stores the records that `edit` changed. Returns whether one was found damaged and begun anew.
bool edit_records(Core& core, std::span<const std::string> minions, const RecordEdit& edit);

struct FollowerNote {
  Bookmark bookmark;
  Time caught_up = 0;                   // When it last found no more to fold.
  Time next_check = 0;                  // No minion falls silent before then.
  Time history_until = 0;               // Facts up to then are from before the store was followed.
  Time history_noted = 0;               // When history last came, by an import or an upgrade.
  Time records_lost = 0;                // A repair dropped some then.
  std::map<std::string, Time> damaged;  // Some jobs that were not folded whole; see News.
  int64_t edits = 0;         // Counts the changes to records that did not come from the feed.
  int64_t version = 0;       // 0 if there is no note.
  std::vector<Fact> parked;  // Read with it; see parked_fact().
  Masters masters;
};
FollowerNote read_follower_note(Storage& storage);
// Applies `change` to the note as it then is, and stores it. Makes no store where none is.
FollowerNote edit_follower_note(Core& core, const std::function<void(FollowerNote&)>& change);

// A store may be too full to take a record until the jobs in it are erased. The record then goes
// through the spool, as a fact that competes with no other, and the follower merges it in later.
// It waits for one that is dated up to kWaitOfParked ahead.
inline constexpr Duration kWaitOfParked = kMinute;
Fact parked_fact(const std::string& minion, const MinionRecord& record, Time now);
std::map<std::string, MinionRecord> parked_records(const FollowerNote& note, Time now);

Error store_is_down();

}  // namespace jobcache
