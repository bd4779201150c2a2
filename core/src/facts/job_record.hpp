// A job put together from its facts.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "facts/fact.hpp"
#include "facts/kill.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {

// What a listing says of a job's minions.
struct Tally {
  int64_t expected = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;  // With the killed.
  int64_t missing = 0;
};

// Holds only what the facts that were read say. All lists are sorted and without repeats.
struct JobRecord {
  Job job;  // Just the jid and the start if there is no load.
  bool has_load = false;
  bool known = false;    // False if the jid is merely reserved.
  bool nocache = false;  // Then `returns` is empty.
  bool reused = false;   // Published again with another function or other arguments.
  bool partial = false;
  bool damaged = false;  // One of the facts that were read could not be trusted, and is left out.
  bool batch = false;    // Its slices share this jid, and `job` has the whole run's target.
  bool batch_listed = false;   // Its minions are known. Salt trims a long list of them.
  bool has_kills = false;      // Whether or not they count.
  bool from_format_1 = false;  // Its load's summary lacks what later formats add.
  Time updated = 0;            // Of its newest fact.
  std::string end_time;
  std::vector<Return> returns;           // By minion.
  std::vector<std::string> conflicting;  // Minions that sent differing returns.
  std::vector<std::string> killed;       // Minions whose run of it was stopped.
  std::vector<Kill> soft_kills;  // Those that may have come too late, which complete() finds out.

  // What Salt calls Minions: every id in a roster, or the minion that ran a job by itself.
  std::vector<std::string> listed;
  // Who should answer: `listed`, plus the names that a master dropped from the target and the
  // master that ran a runner, less each syndic that reported its own minions, and the excused.
  // Empty: not known.
  std::vector<std::string> expected;

  std::vector<std::string> doubts;  // Why it is not known to be whole, a sentence each.
  bool syndics_awaited = false;     // One of the doubts, which its master will lift.

  AskedRun asked;
  std::vector<std::string> excused;   // See Roster.
  std::vector<std::string> uncached;  // Expected only because the master has no data on them.
  std::vector<std::string> trimmed;   // Their returns are a peer's copies, cut of their states.
  // A state run that had to queue may come back under a jid of its own. That stray job then
  // `belongs_to` the published one, which has a copy of the return and speaks for it.
  std::string belongs_to;
  std::vector<std::string> perhaps_queued;  // Minions with a stray run that fits several jobs.

  std::optional<Tally> stored_tally;  // Then it stands for the returns and the rosters.

  int64_t facts = 0;
  int64_t size = 0;         // Of the payloads before compression.
  int64_t stored_size = 0;  // Of keys, summaries and payloads as stored.

  std::vector<std::string> missing() const;  // Expected, not killed, and with no return.
  const Return* return_from(const std::string& minion) const;
  Tally tally() const;
  bool expects_any() const { return stored_tally ? stored_tally->expected > 0 : !expected.empty(); }
  bool complete() const { return expects_any() && tally().missing == 0; }
  bool any_failed() const;
};

// One record a job, in order of jid, from facts sorted by identity.
std::vector<JobRecord> assemble(std::span<const Fact> facts, bool partial);

}  // namespace jobcache
