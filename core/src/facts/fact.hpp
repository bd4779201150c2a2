// The unit of storage. plugin.h defines the fields; docs/architecture.md tells how each kind
// merges.
#pragma once

#include <jobcache/plugin.h>

#include <jobcache/job.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace jobcache {

enum class Space : uint8_t {
  kJobs = JOBCACHE_SPACE_JOBS,
  kEvents = JOBCACHE_SPACE_EVENTS,
  kNotes = JOBCACHE_SPACE_NOTES,
};
inline constexpr Space kSpaces[] = {Space::kJobs, Space::kEvents, Space::kNotes};

// Stored numbers: never reuse one. A reader passes over kinds that it does not know.
enum class Kind : uint8_t {
  kLoad = JOBCACHE_KIND_LOAD,
  kRoster = JOBCACHE_KIND_ROSTER,
  kReturn = JOBCACHE_KIND_RETURN,
  kEvent = JOBCACHE_KIND_EVENT,
  kConflict = 5,  // The key is the minion whose returns differ, or empty for a reused jid.
  kEndTime = 6,
  kNocache = 7,
  kFinished = JOBCACHE_KIND_JOB,  // For sinks; no store holds it.
  kClaim = 8,                     // Reserves a jid.
  kPulse = 9,                     // No longer written. It marked each write to a group of events.
  kPolicy = 10,                   // A master's retention settings, in Space::kNotes.
  kKill = 12,
  kQueued = 13,        // See queued_fact().
  kLoss = 15,          // Some facts could not be read; see loss.hpp.
  kMinion = 17,        // A minion's record, in Space::kNotes; see fleet/notes.hpp.
  kFollower = 18,      // How far the follower has come, likewise.
  kParkedMinion = 19,  // A record that a full store could not take, likewise.
  kSlice = 20,         // Digests, in Space::kNotes; see slices/tree.hpp.
  kLastStates = 21,    // See fleet/last_states.hpp; in Space::kNotes.
  kTold = 22,          // What a mirror was last told of this job. The key is the mirror's id.
  kSubscription = 23,  // How far a mirror has been told, in Space::kNotes.
  kChange = JOBCACHE_KIND_MINION,  // For sinks; in Space::kNotes while it waits for a master.
  kFutureDate = 27,                // When expiry first saw that a job is dated in the future.
  kTrial = 29,                     // What `doctor` writes and erases again, in Space::kNotes.
  // These two are hidden from scans; see bases/stored_base.hpp.
  kBase = 30,
  kBaseState = 31
};

constexpr bool is_known(Kind kind) {
  return kind <= Kind::kPolicy || kind == Kind::kKill || kind == Kind::kQueued ||
         kind == Kind::kLoss;
}

// Facts of the other kinds only speak of a job, which need not exist.
constexpr bool makes_a_job(Kind kind) { return kind <= Kind::kNocache; }

using Kinds = uint32_t;
template <class... Each>
constexpr Kinds kinds(Each... each) {
  return (JOBCACHE_KIND_BIT(static_cast<int>(each)) | ... | 0U);
}
inline constexpr Kinds kAllKinds = ~Kinds{1};

// Who first received a fact, and when.
struct Stamp {
  Time time = 0;
  std::string_view master;
};

class Base;

struct Fact {
  Space space = Space::kJobs;
  Kind kind = Kind::kLoad;
  std::string job;
  std::string key;
  int64_t rank = 0;
  std::string master;
  uint64_t digest = 0;
  Time time = 0;
  Time started = 0;     // On the way in, what this fact offers. From a read, the job's start.
  std::string summary;  // Sealed; see seal.hpp.
  std::string payload;  // Sealed, or empty.
  std::shared_ptr<const Base> base;  // What a store coded the payload against, if anything.

  auto identity() const { return std::tie(space, job, kind, key); }
  bool outranks(const Fact& other) const {
    return std::tie(rank, master, digest) < std::tie(other.rank, other.master, other.digest);
  }
};

// Whether it only reserves a jid. A claim with a key says more.
inline bool is_reservation(const Fact& fact) {
  return fact.kind == Kind::kClaim && fact.key.empty();
}

// The key of a kTold that an import leaves: the job's facts up to minus its rank are history.
inline constexpr std::string_view kImportKey = "import";
inline bool is_import_mark(const Fact& fact) {
  return fact.kind == Kind::kTold && fact.key == kImportKey;
}

// No longer written. It held a large job's counts.
inline bool is_tally(const Fact& fact) { return fact.kind == Kind::kClaim && fact.key == "tally"; }

inline Fact without_payload(const Fact& fact) {
  return {fact.space,  fact.kind,   fact.job,  fact.key,     fact.rank,
          fact.master, fact.digest, fact.time, fact.started, fact.summary};
}

inline constexpr auto by_identity = [](const Fact& one, const Fact& other) {
  return one.identity() < other.identity();
};

// A job's place in the order of starts.
struct Position {
  Time started = 0;
  std::string job;

  static Position oldest() { return {-1, {}}; }
  static Position newest() { return {INT64_MAX, {}}; }
  auto operator<=>(const Position&) const = default;
};

}  // namespace jobcache
