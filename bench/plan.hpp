// Who writes what, and how far each has come. A writer's returns follow from their numbers, so one
// count says all that it was told is stored, even if it is killed.
#pragma once

#include <atomic>
#include <jobcache/files.hpp>
#include <string>
#include <vector>

#include "bench/bench.hpp"
#include "bench/fleet.hpp"
#include "bench/pool.hpp"

namespace jobcache::bench {

struct Step {
  JobKind kind;
  int64_t job;
  int64_t minion;
  bool opens;  // The job is this writer's to begin, now.
};

// One writer's progress.
struct alignas(64) Lane {
  std::atomic<int64_t> acknowledged{0};
  std::atomic<int64_t> read_back{0};
  std::atomic<int64_t> lost{0};
  std::atomic<Time> writing_since{0};  // Its unacknowledged returns are no older.
};

// Shared with the processes that are forked afterwards.
class Plan {
 public:
  Plan(Workload workload, const Settings& settings, Time epoch);

  Workload workload() const { return workload_; }
  const Fleet& fleet() const { return fleet_; }
  int64_t writers() const { return std::ssize(lanes_); }
  Lane& lane(int64_t writer) const { return lanes_[writer]; }

  Step step(int64_t writer, int64_t number) const;
  int64_t share(int64_t writer, int64_t returns) const;  // Its part of the first so many.
  std::vector<std::string> targets(JobKind kind) const;

  // In a fan-out all writers work on each job, and its jid is fixed. Otherwise the job's one writer
  // draws the jid, and notes it here.
  bool fans_out() const { return workload_ <= Workload::kHighstate; }
  void note_jid(int64_t job, std::string_view jid) const;
  std::string jid(int64_t job) const;

 private:
  int64_t minions() const { return std::ssize(fleet_.minions()); }
  int64_t minions_of(int64_t writer) const;
  int64_t returns_in_mix(JobKind kind) const;
  Step mixed_step(int64_t writer, int64_t number) const;

  Workload workload_;
  Time epoch_;
  Fleet fleet_;
  Shared<Lane> lanes_;
  plugin::Fd jids_;  // A file, so that it does not count as a writer's memory.
};

}  // namespace jobcache::bench
