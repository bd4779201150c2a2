#include "facts/tally.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "facts/seal.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

enum TallyField { kTallyExpected = kFirstOwnField, kTallySucceeded, kTallyFailed, kTallyMissing };

// A return that takes another's place has the same outcome, or comes with a conflict.
uint64_t fingerprint_of(std::span<const Fact> of_job, int64_t returns) {
  auto print = static_cast<uint64_t>(returns);
  for (const Fact& fact : of_job) {
    if (fact.kind == Kind::kReturn || fact.kind == Kind::kEndTime || is_tally(fact)) continue;
    print = hash(fact.summary, hash(fact.key, print + static_cast<uint64_t>(fact.kind)));
  }
  return print;
}

}  // namespace

std::optional<Fact> tally_fact(std::span<const Fact> of_job, Time now) {
  const auto is_unsettled = [](const Fact& fact) {
    return fact.kind == Kind::kConflict || (fact.kind == Kind::kReturn && is_trimmed(fact.digest));
  };
  if (of_job.empty() || std::ranges::any_of(of_job, is_unsettled)) return std::nullopt;
  const JobRecord record = std::move(assemble(of_job, false).front());
  // Some of release 1's outcomes are judged again from their payloads.
  const bool misjudged = record.from_release_1 && record.listed.empty();
  if (!record.has_load || record.nocache || record.damaged || misjudged) return std::nullopt;

  // Its time is the job's own, so that it does not lengthen the job's life.
  Fact fact = new_fact(Space::kJobs, Kind::kClaim, record.job.jid, kTallyKey, {record.updated, {}});
  fact.rank = -now;
  fact.digest = fingerprint_of(of_job, std::ssize(record.returns));
  const Tally tally = record.tally();
  MapPacker summary;
  summary.numbered(kTallyExpected).integer(tally.expected);
  summary.numbered(kTallySucceeded).integer(tally.succeeded);
  summary.numbered(kTallyFailed).integer(tally.failed);
  summary.numbered(kTallyMissing).integer(tally.missing);
  seal(fact, std::move(summary));
  return fact;
}

Fact voided(const Fact& tally) {
  Fact fact = new_fact(Space::kJobs, Kind::kClaim, tally.job, kTallyKey, {tally.time, {}});
  fact.rank = tally.rank - 1;
  seal(fact);
  return fact;
}

std::optional<Tally> tally_in(std::span<const Fact> of_job, int64_t returns) {
  const auto fact = std::ranges::find_if(of_job, is_tally);
  if (fact == of_job.end() || fact->digest != fingerprint_of(of_job, returns)) return std::nullopt;
  const Summary summary(*fact);
  return Tally{summary.integer(kTallyExpected), summary.integer(kTallySucceeded),
               summary.integer(kTallyFailed), summary.integer(kTallyMissing)};
}

}  // namespace jobcache
