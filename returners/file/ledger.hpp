// One process's view of the store: the log, and an index that is kept in step with it.
//
// A view is always that of some past moment, as records never change. Catching up is reading what
// others have appended since; only appending needs the lock for longer than that.
#pragma once

#include <set>

#include "index.hpp"
#include "log.hpp"

namespace jobcache::file {

// Tests choose small values, to meet sealing and merging early. No process relies on another's.
struct Thresholds {
  // A segment is sealed at a fixed share of the log, within these bounds.
  uint64_t least_segment = 256 << 10;
  uint64_t greatest_segment = 256 << 20;
  // The tail becomes a run at either size. Every cold process reads it.
  size_t tail_records = 2048;
  uint64_t tail_bytes = 8 << 20;
  // How much of the oldest segment one step of tidying goes through.
  uint64_t tidy_step = 1 << 20;
};

class Ledger {
 public:
  // Whether an append may use the room that is held back for getting out of a full disk.
  enum Purpose { kToGrow, kToShrink };

  Ledger(Call& call, const jobcache_settings& settings, const Thresholds& thresholds, Part part);

  // Runs `work`, and again with a new view whenever it meets a file that is gone or a damaged run.
  // All else must be called from within it.
  template <class Work>
  void attempt(Call& call, const Work& work) {
    for (int tries = 0;; ++tries) {
      try {
        work();
        return log_.close_sealed();
      } catch (...) {
        recover(call, tries);
      }
    }
  }

  // Brings the view up to now. Needs no write access.
  void catch_up(Call& call);
  // The same, and also notices files that others have made or removed.
  void refresh(Call& call);
  // Catches up and keeps writers out, without becoming one.
  plugin::ByteLock hold_still(Call& call) { return follow(call, plugin::ByteLock::kShared); }
  // Catches up and keeps everyone else out. Nothing that lists the folder may be called meanwhile.
  plugin::ByteLock lock(Call& call) { return follow(call, plugin::ByteLock::kExclusive); }
  // Under the lock. After a failure, some whole groups of records may have been kept.
  void append(Call& call, std::span<const Record> records, Purpose purpose);
  // After the lock: makes the append as durable as was asked, and keeps the index in shape. The
  // view is of no use afterwards, until it has caught up again.
  void finish_writing(Call& call);
  // Ends the newest segment, unless it is empty.
  void seal(Call& call);

  // Tells of the damage that may have held any records, if the log has such.
  void report_gap(Call& call);

  // Does one piece of the index's upkeep that writers leave undone. False if there was none.
  bool tidy_index(Call& call);
  // Removes runs that are replaced or whose segments are gone, and drafts that lead nowhere.
  void remove_leftovers();
  // Has the index rebuilt from the log.
  void discard_index();
  // Drops the view, and all memory of what was reported.
  void start_afresh();

  // Grows whenever the view is dropped, after which the files may be another store's.
  uint64_t views() const { return views_; }
  const Directory& directory() const { return directory_; }
  Log& log() { return log_; }
  Index& index() { return index_; }
  Position end() const { return index_.tail().to(); }
  // Whether an unfinished write lies past the end.
  bool is_torn() const { return reported_.contains(end()); }
  bool power_safe() const { return power_safe_; }
  const Thresholds& thresholds() const { return thresholds_; }

 private:
  enum Halt { kAtEnd, kAtSeal, kAtTear, kAtDamage };

  // ledger.cpp: following the log and appending to it.
  void recover(Call& call, int tries);
  void forget();
  plugin::ByteLock follow(Call& call, plugin::ByteLock::Mode mode);
  Halt fold(Call& call, const Segment& segment, Position until, bool past_damage);
  void fold_sealed(Call& call, Position until);
  void add_damage(const Segment& segment, uint64_t size);
  void add_gap(uint64_t size);
  void report_once(Call& call, Position at, const std::string& message);
  void write(Call& call, std::span<const std::string_view> parts);
  void write_seal(Call& call);
  bool find_successor(Call& call);
  uint64_t share_of_log() const;
  uint64_t reserve(Position log_end) const;

  // ledger_runs.cpp: choosing, writing and merging runs.
  void load(Call& call);
  void chain_runs(Call& call, const Index::Runs& known);
  bool tail_is_full(uint64_t times = 1) const;
  void save_tail(Call& call);
  void save_runs();
  void remove_rejected_runs();
  Index::Runs sources_of(RunName name) const;
  bool may_merge(RunName name) const;
  std::vector<RunName> merges_due() const;
  // Both stop after `budget` entries, and leave a draft that any process can take further.
  bool merge_some(Call& call, size_t budget);
  bool merge(Call& call, RunName name, size_t& budget);

  Thresholds thresholds_;
  bool power_safe_;
  Directory directory_;
  Log log_{directory_};
  Index index_;
  Listing listing_;
  uint64_t views_ = 0;
  bool loaded_ = false;
  bool writing_ = false;        // Whether the present call may change files.
  std::set<RunName> rejected_;  // Damaged, or covering bytes that the log has lost.
  std::set<Position> reported_;
};

}  // namespace jobcache::file
