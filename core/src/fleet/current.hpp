// The records as of now, for a question: what the follower stored, and then what it has yet to fold
// and what waits in the spool. So a stopped follower makes an answer slower, never wrong.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core.hpp"
#include "fleet/notes.hpp"

namespace jobcache {

// For one thread. It only reads the store.
class CurrentRecords {
 public:
  // Of the minions that match one of `globs`, or are called so; none means all.
  CurrentRecords(Core& core, std::vector<std::string> globs);

  struct Update {
    bool reloaded = false;             // Any record may have changed or gone.
    std::vector<std::string> minions;  // Otherwise, only these did.
  };
  // Throws kUnavailable in an outage, if nothing at all is known.
  Update update();

  const std::map<std::string, Fact>& sealed() const { return records_; }  // By minion.
  std::vector<std::string> minions() const;                               // Sorted.
  std::optional<MinionRecord> record(const std::string& minion,
                                     RecordParts parts = RecordParts::kAll) const;
  Time heard_until(const MinionRecord& record, Time now) const;  // See hearing.hpp.

  bool partial() const { return partial_; }
  bool lost_records() const { return lost_records_; }
  Time damaged_until() const { return damaged_until_; }  // A run before then may be left out.

 private:
  bool is_wanted(const std::string& minion) const;
  void load(bool merges);
  void catch_up(Update& update);
  void fold(const Step& step, Update& update);

  Core& core_;
  std::vector<std::string> globs_;
  std::vector<std::string> names_;  // Set if the globs are plain names.
  // Sealed, they take a tenth of the room.
  std::map<std::string, Fact> records_;
  std::optional<FollowerNote> note_;  // With this reader's own bookmark.
  std::vector<FactId> unshipped_;     // Folded in already.
  bool partial_ = false;
  bool lost_records_ = false;
  Time damaged_until_ = INT64_MIN;
};

}  // namespace jobcache
