// When a job is due: the rules, the fallback, and the patience that unfinished jobs get.
#pragma once

#include <jobcache/options.hpp>
#include <optional>
#include <string>

#include "expiry/expiry_clock.hpp"
#include "storage/stored_job.hpp"

namespace jobcache {

// How long the publish of a job that only returns tell of may take to leave another master's spool.
inline constexpr Duration kGrace = 5 * kMinute;

// A date that is further ahead than this comes from a wrong clock.
inline constexpr Duration kFarAhead = kHour;

struct Decision {
  Time due = kNever;  // It goes once the clock is past this.
  Duration keep = 0;  // The retention that applies,
  size_t rule = 0;    // by this rule, counted from 1; 0 for the fallback.
};

// The options must outlive it.
class Retention {
 public:
  // Throws kInvalid if the options have problems, or if neither they nor `keep` give a fallback.
  // Another master's spool may hold facts from `unshipped_since` on.
  Retention(const Options& options, std::optional<Duration> keep, Time unshipped_since = kNever,
            ExpiryClock clock = {}, Time now = kNever);

  Decision decide(const StoredJob& stored) const;

  // Whether another master's spool may hold its publish or a missing return. Which rule applies is
  // then not known, so it stays as long as any could keep it.
  bool awaits_a_spool(const StoredJob& stored) const;

  bool is_far_ahead(Time date) const { return date > later(now_, kFarAhead); }

  // From when nothing more is awaited for it.
  Time finished(const StoredJob& stored) const;

  // The least retention of anything in a space, and of this job with such an outcome; or kNever.
  Duration shortest(Space space) const;
  Duration shortest(const Job& job, Rule::Outcome outcome = Rule::Outcome::kAny) const;

 private:
  Time aged_from(const StoredJob& stored) const;
  Duration patience(const StoredJob& stored) const;
  Duration longest(const JobRecord& record) const;

  const Options& options_;
  Duration jobs_;  // Here "for ever" is kNever, so that it compares as the longest.
  Duration events_;
  Time unshipped_since_;
  ExpiryClock clock_;
  Time now_;
};

}  // namespace jobcache
