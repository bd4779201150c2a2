// A job put together from its facts.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "facts/fact.hpp"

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
  bool from_release_1 = false;  // Its load's summary lacks what later releases add.
  Time updated = 0;             // Of its newest fact.
  std::string end_time;
  std::vector<Return> returns;           // By minion.
  std::vector<std::string> conflicting;  // Minions that sent differing returns.
  std::vector<std::string> killed;       // Minions whose run of it was ended by a signal.

  // What Salt calls Minions: every id in a roster, or the minion that ran a job by itself.
  std::vector<std::string> listed;
  // Who should answer: `listed`, plus the names that a master dropped from the target and the
  // master that ran a runner, less each syndic that reported its own minions. Empty: not known.
  std::vector<std::string> expected;

  std::vector<std::string> doubts;  // Why it is not known to be whole, a sentence each.

  std::optional<Tally> stored_tally;  // Then it stands for the returns, which were not read.

  int64_t facts = 0;
  int64_t size = 0;         // Of the payloads before compression.
  int64_t stored_size = 0;  // Of keys, summaries and payloads as stored.

  std::vector<std::string> missing() const;  // Expected, not killed, and with no return.
  const Return* return_from(const std::string& minion) const;
  Tally tally() const;
  bool complete() const { return !expected.empty() && tally().missing == 0; }
  bool any_failed() const;
};

// One record a job, in order of jid, from facts sorted by identity.
std::vector<JobRecord> assemble(std::span<const Fact> facts, bool partial);

}  // namespace jobcache
