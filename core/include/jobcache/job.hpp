// What the cache knows of jobs and returns. Plain values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace jobcache {

using Time = int64_t;      // Microseconds since 1970, UTC.
using Duration = int64_t;  // Microseconds.

inline constexpr Duration kMillisecond = 1000;
inline constexpr Duration kSecond = 1000 * kMillisecond;
inline constexpr Duration kMinute = 60 * kSecond;
inline constexpr Duration kHour = 60 * kMinute;
inline constexpr Duration kDay = 24 * kHour;

enum class Origin {
  kPublished = 0,  // By a master of this store, or by salt-ssh.
  kScheduled = 1,  // By a minion's schedule.
  kSaltCall = 2,
  kRunner = 3,   // A runner or a wheel function.
  kForeign = 4,  // Some other master published it; only returns or a syndic tell of it.
};

struct Job {
  std::string jid;
  Time started = 0;
  Origin origin = Origin::kForeign;
  std::vector<std::string> functions;  // One, unless the job runs several.
  std::vector<std::string> targets;    // One, unless the target is a list; none if not known.
  std::string target_type;
  std::string user;
  std::string master;          // The master that received the load.
  std::string arguments;       // msgpack; empty if there are none, or over 2 KiB (see Cache::load).
  std::string metadata;        // msgpack; empty if there is none.
  std::string schedule;        // The name of the schedule that ran it.
  bool arguments_cut = false;  // They are over 2 KiB, so `arguments` is empty.
};

// The numbers are the command's exit statuses. Of several, the greatest counts.
enum class Verdict {
  kSucceeded = 0,
  kFailed = 1,       // A minion failed, or the job has a conflict.
  kIncomplete = 3,   // Minions are missing, or the evidence is not whole.
  kUnknown = 4,      // The store has no such job.
  kUnreachable = 5,  // The store did not answer; what is told may be out of date.
};

struct StateCounts {
  int64_t ok = 0;       // Succeeded and changed nothing.
  int64_t changed = 0;  // Succeeded with changes.
  int64_t failed = 0;
  int64_t pending = 0;  // Would change something, but the run was dry.
};

// What a return's function did with states. Stored numbers.
enum class RunKind {
  kUnknown = 0,    // Format 1 stored it, and it was read without its payload.
  kOther = 1,      // It applied none on a minion.
  kHighstate = 2,  // It applied the top file, or failed to render it.
  kSls = 3,        // It applied some other states.
  kDry = 4,        // Either of these, or an orchestration, with test=True.
  kShow = 5,       // state.show_*
  kRefused = 6,    // Another state run was under way, or highstates are disabled.
};

// Which states a state run was asked to cover.
struct RunScope {
  uint64_t environment = 0;  // Equal for runs with the same saltenv, pillarenv and localconfig.
  bool narrowed = false;     // By exclude, whitelist or pillar; or its arguments are not known.
  bool top_file = false;     // It is a highstate, real or dry.

  bool operator==(const RunScope&) const = default;
};

// A job that a minion reported as running, in answer to saltutil.find_job or saltutil.running.
struct Sighting {
  std::string jid;
  int64_t pid = 0;
};

// Why a return's value is a marker instead of what the minion sent.
enum class Withheld { kNo = 0, kTooLarge = 1, kByRule = 2 };

struct Return {
  std::string jid;
  std::string minion;
  std::vector<std::string> functions;
  bool succeeded = false;
  int64_t retcode = 0;  // Of several functions, the first that is not 0.
  StateCounts states;
  std::vector<Sighting> sightings;
  Withheld withheld = Withheld::kNo;
  std::string master;       // The master that received it first,
  Time time = 0;            // and when.
  int64_t size = 0;         // The payload's bytes,
  int64_t stored_size = 0;  // and after compression.
  std::string payload;      // The whole return as msgpack; empty unless the call says otherwise.
  RunKind kind = RunKind::kUnknown;
  RunScope scope;
  // The jid that the minion gave this return, if that is not the job's. Some Salts draw a new one
  // for a state run that had to queue, and then its job is inferred.
  std::string queued_as;
  uint32_t states_hash = 0;  // Equal for highstates that ran the same states; 0 if not known.
};

}  // namespace jobcache
