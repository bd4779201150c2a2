// A store's digests, as a tree: all time, periods of 32 days, days, hours, minutes.
//
// Each slice above a minute is one note, which holds its parts' digests and the checksums of their
// notes. The top note also holds a cursor of the feed, and vouches for all below it as of that
// cursor. So any top note is true, and processes that race or die need no lock: a note that is
// gone, or is not the one that its parent names, only means that its slice is read again.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "slices/digest.hpp"
#include "slices/source.hpp"

namespace jobcache {

struct Slice {
  enum Level { kOfMinute, kOfHour, kOfDay, kOfPeriod, kOfAllTime };

  Level level = kOfAllTime;
  Time start = 0;
  Digest digest;
  bool stale = true;      // Its digest may be untrue.
  uint64_t checksum = 0;  // Of its note; 0 if it has none.

  // Not stored.
  bool is_open = false;    // Its note has been looked for.
  bool has_parts = false;  // `parts` names all that hold anything. Else nothing is known of them.
  bool has_gap = false;    // Something in it could not be read, so its parts are not worth keeping.
  bool is_changed = false;
  std::vector<Slice> parts;  // In order of time.

  Time end() const;  // Just past it.
};

// For one thread, and for one question or one round of upkeep.
class SliceTree {
 public:
  // Reads the top note, and marks the slices in which the feed or the spool has news. With more
  // than `most_pages` of news it gives up, and all is stale.
  SliceTree(Storage& storage, SliceSource::View view, int64_t most_pages = INT64_MAX);

  // Marks the slices with news since then, for a tree that is kept.
  void catch_up(int64_t most_pages = INT64_MAX);

  // If it is set, it gives the digests of some of the jobs, which are then not read.
  using Digests = std::function<std::map<std::string, Digest>(std::vector<std::string> jids)>;
  Digests known;

  Slice& top() { return top_; }
  bool has_met_gaps() const { return source_.gaps() > 0; }
  bool has_feed() const { return !cursor_.empty(); }

  // Reads the slice's note, if it has a sound one. Returns `has_parts`.
  bool open(Slice& slice);
  // The same, but failing that it finds the parts from the jobs. Those of an hour are then
  // digested.
  void list_parts(Slice& slice);
  // Brings the digest up to date, unless the steady clock passes `deadline`: then it returns false.
  // A slice stays stale if something in it cannot be read.
  bool refresh(Slice& slice, Time deadline = INT64_MAX);

  // The counts of a large job, if nothing has happened to it since they were taken.
  std::optional<Tally> tally_of(const Position& job);

  void save(Stamp stamp);

 private:
  bool mark(const FeedPage& page);
  void mark(const Position& job);
  void digest_minutes(Slice& hour, Time from, Time until);
  void collect(Slice& slice, Stamp stamp, std::vector<Fact>& notes, std::vector<Erasure>& gone);

  SliceSource source_;
  Slice top_;
  std::string cursor_;
  bool is_begun_anew_ = false;
};

// Has all digests made anew. For a repair, which may drop facts without a word in the feed.
void distrust_digests(Store& store);

}  // namespace jobcache
