// The segments that together make the log: the newest takes appends, the oldest is next to go.
#pragma once

#include <array>

#include "segment.hpp"

namespace jobcache::file {

// What decides between two facts of one identity.
struct Standing {
  Position at = 0;
  int64_t rank = 0;
  std::string master;
  uint64_t digest = 0;
};

class Log {
 public:
  explicit Log(const Directory& directory) : directory_(directory) {}

  // Takes on the segments of a new listing. No lock may be held.
  void adopt(std::vector<SegmentName> names);
  // False if there is no telling that these are segments of the same store.
  bool continues_as(const std::vector<SegmentName>& names) const {
    return !names_.empty() && std::ranges::binary_search(names, names_.back());
  }
  void close();
  // Lets go of all but the newest segment, so that an idle process keeps no deleted file alive.
  void close_sealed() { sealed_.clear(); }

  const std::vector<SegmentName>& names() const { return names_; }
  // Nothing before this position exists any more.
  Position floor() const { return names_.front().base; }
  // The first position of the segment that holds `at`, and that of the next one, if any.
  Position base_of(Position at) const { return std::prev(after(at))->base; }
  std::optional<Position> next_base(Position at) const;

  // The size of the largest segment, if the log ends at `end`.
  uint64_t largest_segment(Position end) const {
    return std::max(largest_sealed_, end - names_.back().base);
  }

  const Segment& newest() const { return *newest_; }
  const Segment& segment_at(Position at);
  // Where the segment's file ends now.
  static Position end_of(const Segment& segment) { return segment.name.base + segment.file.size(); }

  // Of the fact in that frame; null if it is damaged. Remembers a few, as every return of a job
  // comes with a load that loses to the same one.
  const Standing* standing(Position at, uint64_t size);

  // The lock is on the segment itself, as that is what makes NFS flush and refresh its pages.
  // Throws Vanished if the segment's path no longer leads to it.
  plugin::ByteLock lock(Call& call, plugin::ByteLock::Mode mode);

  // Has the disk allot the newest segment room up to `end`. False if the disk is too full.
  bool allot(Position from, Position end);
  // Shortens the newest segment, and gives back what was allotted beyond.
  void truncate(Position end);
  // Makes all that precedes `end` survive a loss of power.
  void sync(Position end);
  void sync_newest();

 private:
  std::vector<SegmentName>::const_iterator after(Position at) const;

  const Directory& directory_;
  std::vector<SegmentName> names_;
  std::optional<Segment> newest_;
  plugin::FileId newest_id_;
  std::optional<Failure> read_only_;  // Why the newest segment could not be opened for writing.
  std::map<Position, Segment> sealed_;
  std::array<Standing, 31> standings_;
  uint64_t largest_sealed_ = 0;
  Position allotted_ = 0;
  Position synced_ = 0;
  bool name_synced_ = false;
};

}  // namespace jobcache::file
