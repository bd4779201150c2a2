// A store in one log. plugin.h states what each operation promises; docs/file-format.md, the
// design.
#pragma once

#include "ledger.hpp"

namespace jobcache::file {

class Store {
 public:
  static constexpr bool kGuardsKinds = true;
  static constexpr bool kReportsLosses = true;

  Store(Call& call, const jobcache_settings& settings, const Thresholds& thresholds = {},
        Part part = Part::kMain)
      : ledger_(call, settings, thresholds, part) {}

  // store.cpp
  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts);
  void erase(Call& call, std::span<jobcache_erasure> jobs);
  void sync(Call& call);  // Makes the latest writes survive a loss of power.

  // queries.cpp
  using Starts = std::vector<std::pair<int64_t, std::string>>;
  Starts starts(Call& call, const jobcache_scan_query& query);  // What `scan` yields.
  void read(Call& call, const jobcache_read_query& query);
  void scan(Call& call, const jobcache_scan_query& query);
  void history(Call& call, const jobcache_history_query& query);
  void count_returns(Call& call, std::span<const jobcache_bytes> jobs, std::span<int64_t> returns);

  // feed.cpp
  void feed(Call& call, const jobcache_feed_query& query);

  // spares.cpp
  void put_spare(Call& call, std::string_view name, std::string_view bytes);
  void read_spares(Call& call, std::string_view name);

  // tidy.cpp
  bool tidy(Call& call);

  // examine.cpp
  void describe(Call& call, jobcache_about& about);
  int64_t raise_format(Call& call, int64_t at_least);
  void examine(Call& call, jobcache_examination examination);

 private:
  void erase_now(Call& call, std::span<jobcache_erasure> jobs);
  bool oldest_segment_is_due();
  // One step of moving the oldest segment's facts to the end of the log, and at last removing it.
  // Needs the claim on that segment, and a view that was just refreshed.
  // Unless `repairing`, a step that meets damage only reports it, and the next one drops it.
  void retire_oldest_segment(Call& call, bool repairing);
  void repair(Call& call, Position last_damage);

  Ledger ledger_;
  // The segment that is being retired, in which no fact before `retired_to_` is needed any more.
  SegmentName retiring_{};
  Position retired_to_ = 0;
  Position reported_to_ = 0;    // The end of the last step whose losses were reported.
  uint64_t retiring_view_ = 0;  // Of `Ledger::views`; in another, all that may be untrue.
};

// Reports as lost each present fact whose index key begins with `prefix`, and that lies in this
// stretch of the log.
void report_losses(Call& call, Index& index, std::string_view prefix, Position from, Position to);

// `record` as the host sees it.
inline jobcache_fact fact_of(const Record& record, int64_t started) {
  using plugin::bytes;
  return {.space = record.space,
          .kind = record.kind,
          .job = bytes(record.job),
          .key = bytes(record.key),
          .rank = record.rank,
          .master = bytes(record.master),
          .digest = record.digest,
          .time = record.time,
          .started = started,
          .summary = bytes(record.summary),
          .payload = bytes(record.payload)};
}

}  // namespace jobcache::file
