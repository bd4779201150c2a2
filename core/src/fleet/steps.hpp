// What is new in a store, a bounded step at a time: from its feed, or else from a scan of its jobs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

// How far a reader has come.
struct Bookmark {
  std::string cursor;  // The feed's. Empty before the first step, or without a feed.
  std::optional<Position> scanned_to;  // Set while a scan is under way.
};

// A step may repeat what an earlier one had.
struct Step {
  // Sorted by identity, and without payloads: the returns and rosters that are new, with all
  // other facts of each job in which something is new.
  std::vector<Fact> facts;
  std::vector<FactId> changes;               // As the feed gave them, events too. Sorted.
  std::vector<Position> vacated;             // See FeedPage.
  std::vector<Position> scanned;             // These jobs are in `facts` whole.
  std::vector<std::string> damaged;          // Jobs of which something could not be read.
  std::vector<std::string> with_one_return;  // Jobs known to hold no second one. Sorted.
  bool begins_scan = false;  // What changed is not known, so every job will come again.
  bool more = false;         // Another step waits.
  bool partial = false;      // The store is unreachable; this comes from the spool.
  bool overtaken = false;    // Jobs may have expired before this could read them.

  bool empty() const { return changes.empty() && vacated.empty() && scanned.empty(); }
};

// Moves `bookmark` past the step. The feed is read during a scan too, so that a long scan neither
// holds up news nor outlasts the cursor.
Step next_step(Storage& storage, Bookmark& bookmark);

Step step_of_changes(Storage& storage, std::vector<FactId> changes);
Step step_of_jobs(Storage& storage, std::span<const std::string> jids);  // Whole.

// Some of the step's returns with their payloads, in few reads, and perhaps a few more. Both are
// sorted by identity.
Facts read_payloads_of(Storage& storage, const Step& step, std::span<const FactId> returns);

inline FactId id_of(const Fact& fact) { return {fact.space, fact.job, fact.kind, fact.key}; }

}  // namespace jobcache
