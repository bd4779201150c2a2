// What the jobs and events that started in one slice of time add up to.
#pragma once

#include <compare>
#include <cstdint>
#include <jobcache/options.hpp>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/packer.hpp"
#include "base/value.hpp"
#include "storage/stored_job.hpp"

namespace jobcache {

// Jobs that a search or a rule cannot tell apart without reading them. The flags may say too much.
struct JobClass {
  std::vector<std::string> functions;
  std::string user;
  Origin origin = Origin::kForeign;
  bool has_metadata = false;
  bool may_have_failed = false;
  bool may_be_incomplete = false;
  bool may_be_anything = false;                 // Its load is not there to go by.
  Rule::Outcome outcome = Rule::Outcome::kAny;  // As a rule of retention sees it, if that is sure.

  auto operator<=>(const JobClass&) const = default;
};

struct ClassTotals {
  int64_t jobs = 0;
  int64_t returns = 0;
  int64_t size = 0;
  Time first = INT64_MAX;  // The earliest start,
  Time last = 0;           // and the latest.

  void add(const ClassTotals& other);
};

// A listing reads a smaller job's returns itself.
inline constexpr int64_t kReturnsOfLargeJob = 256;

struct Digest {
  // The first five are as in Stats. The last three count minions in state runs that were not dry.
  enum Sum {
    kEvents,
    kConflicts,
    kPayloadBytes,
    kStoredBytes,
    kSize,
    kSucceeded,
    kFailed,
    kMissing
  };

  std::vector<int64_t> sums = std::vector<int64_t>(kMissing + 1);
  std::map<JobClass, ClassTotals> classes;
  std::set<uint64_t> bases;                 // That its returns are coded against.
  std::map<std::string, Tally> large_jobs;  // By jid. Only a minute's digest has them.

  // `facts` are those that `stored` was made of.
  void add(const StoredJob& stored, std::span<const Fact> facts);
  void add(const Digest& part);

  void pack(Packer& out) const;
  static Digest unpacked(Value packed);
};

}  // namespace jobcache
