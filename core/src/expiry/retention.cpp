#include "expiry/retention.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "facts/loss.hpp"
#include "privacy/rules.hpp"

namespace jobcache {
namespace {

Duration comparable(Duration keep) { return keep == kForever ? kNever : keep; }

Duration fallback_of(const Options& options, std::optional<Duration> keep) {
  const auto is_a_mirrors = [&](const std::string& problem) {
    return std::ranges::count(options.mirrors, problem, &Mirror::problem) > 0;
  };
  if (!std::ranges::all_of(options.problems, is_a_mirrors)) {
    throw Error(Error::kInvalid, concat("nothing expires until the configuration is mended: ",
                                        join(options.problems, "; ")));
  }
  if (!keep) keep = options.keep;
  if (!keep) {
    throw Error(Error::kInvalid,
                "no retention is known, and none is assumed: set keep_jobs_seconds in the master's "
                "configuration, or say how long to keep jobs with --keep");
  }
  const auto is_negative = [](std::optional<Duration> wait) { return wait.value_or(0) < 0; };
  if (is_negative(keep) || is_negative(options.keep_events) ||
      std::ranges::any_of(options.rules, is_negative, &Rule::keep)) {
    throw Error(Error::kInvalid, "a retention cannot be negative; 0 keeps for ever");
  }
  return *keep;
}

bool keeps(const Rule& rule, const Job& job) {
  return rule.keep && selects(rule, job.functions, job.user, job.origin);
}

}  // namespace

Retention::Retention(const Options& options, std::optional<Duration> keep, Time unshipped_since,
                     ExpiryClock clock, Time now)
    : options_(options),
      jobs_(comparable(fallback_of(options, keep))),
      events_(comparable(options.keep_events.value_or(jobs_))),
      unshipped_since_(unshipped_since),
      clock_(std::move(clock)),
      now_(now) {}

Time Retention::aged_from(const StoredJob& stored) const {
  const Time updated = stored.record.updated;
  return is_far_ahead(updated) ? stored.noticed.value_or(updated) : updated;
}

bool Retention::awaits_a_spool(const StoredJob& stored) const {
  const JobRecord& record = stored.record;
  if (!stored.is_job) return false;
  if (lacks_returns(record))
    return unshipped_since_ < later(aged_from(stored), options_.abandon_after);
  // A publish comes before its returns, give or take the masters' clocks.
  return record.job.origin == Origin::kForeign &&
         unshipped_since_ < later(aged_from(stored), kMinute);
}

// Of the rules that may come to match. For a job without its publish, just the function is known.
Duration Retention::longest(const JobRecord& record) const {
  const bool foreign = record.job.origin == Origin::kForeign;
  Duration most = 0;
  for (Rule rule : options_.rules) {
    const bool surely = rule.outcome == Rule::Outcome::kAny &&
                        (!foreign || (rule.users.empty() && rule.origins.empty()));
    if (foreign) rule = {.functions = rule.functions, .keep = rule.keep};
    if (!keeps(rule, record.job)) continue;
    most = std::max(most, comparable(*rule.keep));
    if (surely) return most;
  }
  return std::max(most, jobs_);
}

Time Retention::finished(const StoredJob& stored) const {
  const Duration wait = patience(stored);
  return wait == 0 ? aged_from(stored) : clock_.when_aged(aged_from(stored), wait);
}

// How long after its newest write more may come.
Duration Retention::patience(const StoredJob& stored) const {
  const JobRecord& record = stored.record;
  if (stored.place.space != Space::kJobs) return 0;
  const bool lacking = lacks_returns(record);
  if (record.job.origin == Origin::kForeign) {
    // Without its publish nobody can tell who else should answer, so only the publish is awaited.
    return lacking || awaits_a_spool(stored) ? std::max(options_.abandon_after, kGrace) : kGrace;
  }
  return lacking || record.expected.empty() ? options_.abandon_after : 0;
}

Decision Retention::decide(const StoredJob& stored) const {
  if (!stored.understood) return {};
  const JobRecord& record = stored.record;
  if (is_old_loss_job(record.job.jid)) {
    // A doubt outlasts every job that it may concern.
    Duration most = jobs_;
    for (const Rule& rule : options_.rules)
      most = std::max(most, rule.keep ? comparable(*rule.keep) : 0);
    return {clock_.when_aged(aged_from(stored), most), most};
  }
  Duration least = awaits_a_spool(stored) ? longest(record) : 0;
  // A spool may yet correct what a mirror was told, or repeat a return. Without the rest of the job
  // that would look like news.
  if (stored.told && (least > 0 || unshipped_since_ < aged_from(stored)))
    least = std::max(least, jobs_);
  const auto after = [&](Duration wait, Duration keep, size_t rule) {
    return Decision{clock_.when_aged(aged_from(stored), std::max(wait, least)), keep, rule};
  };
  if (stored.place.space == Space::kEvents) return after(events_, events_, 0);

  const bool succeeded = all_succeeded(record);
  for (size_t i = 0; i < options_.rules.size(); ++i) {
    const Rule& rule = options_.rules[i];
    if (!keeps(rule, record.job) || !accepts_outcome(rule, succeeded)) continue;
    const Duration keep = comparable(*rule.keep);
    if (keep >= jobs_) return after(keep, keep, i + 1);
    const Duration wait = std::max(keep, patience(stored));
    if (wait < jobs_) return after(wait, keep, i + 1);
    break;
  }
  return after(jobs_, jobs_, 0);
}

Duration Retention::shortest(Space space) const {
  if (space == Space::kEvents) return events_;
  Duration least = jobs_;
  for (const Rule& rule : options_.rules) {
    if (rule.keep) least = std::min(least, comparable(*rule.keep));
  }
  return least;
}

Duration Retention::shortest(const Job& job, Rule::Outcome outcome) const {
  Duration least = kNever;
  for (const bool succeeded : {false, true}) {
    if (outcome == (succeeded ? Rule::Outcome::kFailed : Rule::Outcome::kSucceeded)) continue;
    const auto rule = std::ranges::find_if(options_.rules, [&](const Rule& each) {
      return accepts_outcome(each, succeeded) && keeps(each, job);
    });
    least = std::min(least, rule == options_.rules.end() ? jobs_ : comparable(*rule->keep));
  }
  return least;
}

}  // namespace jobcache
