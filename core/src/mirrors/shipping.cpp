// Draining and shipping, and with them the one message that a mirror gets of each finished job.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "core.hpp"
#include "expiry/retention.hpp"
#include "facts/seal.hpp"
#include "mirrors/mirror_filter.hpp"
#include "mirrors/sink.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

constexpr size_t kJobsCheckedAtOnce = 200;

Fact message_of(Cache& cache, const Status& status) {
  const std::string row = row_of(status);
  MapPacker data;
  for (const auto& [key, value] : Value::trusted(row).entries()) data[key.text()].value(value);
  std::vector<std::string> groups;
  if (!status.failed.empty()) {
    summary(cache, status.job.jid, [&](const ResultGroup& group) {
      using enum ResultGroup::Outcome;
      if (group.outcome == kFailed || group.outcome == kKilled)
        groups.push_back(row_of(group, false));
    });
  }
  Packer& failures = data["failures"].array(groups.size());
  for (const std::string& group : groups) failures.raw(group);
  return finished_fact(status.job.jid, status.verdict == Verdict::kSucceeded, data.take(),
                       cache.core().stamp());
}

// Several masters may watch a job. The mark whose claim is in the store tells of it, also again
// after a crash.
std::vector<jobcache_receipt> claim_messages(Core& core, std::string_view mirror,
                                             std::span<const WatchedJob> jobs) {
  std::vector<Fact> claims;
  for (const WatchedJob& job : jobs) {
    Fact& claim = claims.emplace_back(
        new_fact(Space::kJobs, Kind::kClaim, job.jid, concat("told ", mirror), {job.since, {}}));
    claim.rank = core.now();
    claim.digest = job.id;
    seal(claim);
  }
  std::vector<jobcache_receipt> receipts;
  core.storage.with_store([&](Store& store) { receipts = store.put(claims, kinds(Kind::kClaim)); });
  return receipts;
}

// When to look at an unfinished job again; nothing once it is abandoned.
std::optional<Time> next_look(Core& core, const WatchedJob& job, Time now) {
  const auto record = read_job(core.storage, job.jid);
  if (!record) return std::nullopt;
  // A little early, since from then on a rule may erase it.
  const Duration patience = core.options.abandon_after;
  const Time abandoned = later(record->updated, patience - std::min(patience / 10, 10 * kSecond));
  if (now >= abandoned) return std::nullopt;
  return std::min(abandoned, now + std::clamp((now - job.since) / 8, kSecond / 10, kMinute / 2));
}

void tell_of_finished_jobs(Cache& cache, size_t destination, bool as_shipper) {
  Core& core = cache.core();
  const Time now = core.now();
  const WatchedJobs taken = core.storage.watched_jobs(destination, as_shipper, now);
  if (taken.jobs.empty()) return;

  std::map<std::string, WatchedJob> waiting;
  for (const WatchedJob& job : taken.jobs) waiting.try_emplace(job.jid, job);
  StatusQuery query;
  for (const WatchedJob& job : taken.jobs) {
    if (job.is_due(now) && query.jids.size() < kJobsCheckedAtOnce) query.jids.push_back(job.jid);
  }
  if (query.jids.empty()) return;

  std::vector<WatchedJob> finished;
  std::vector<Status> statuses;
  for (Status& status : jobcache::status(cache, query)) {
    if (status.partial || status.verdict == Verdict::kUnreachable) return;
    WatchedJob& job = waiting.at(status.job.jid);
    const bool of_interest = !status.nocache && functions_pass(status.job.functions, {}, false);
    const bool complete = status.verdict <= Verdict::kFailed;
    if (const auto due = of_interest && !complete ? next_look(core, job, now) : std::nullopt) {
      job.due = *due;
      continue;
    }
    const Rule& when = taken.mirror->when;
    if (of_interest && job_meets(when, status.job) &&
        accepts_outcome(when, status.verdict == Verdict::kSucceeded)) {
      finished.push_back(job);
      statuses.push_back(status);
    }
    waiting.erase(status.job.jid);
  }

  std::vector<Fact> messages;
  const auto receipts = claim_messages(core, taken.mirror_id, finished);
  for (size_t i = 0; i < finished.size(); ++i) {
    if (receipts[i].verdict != JOBCACHE_ADDED && receipts[i].digest != finished[i].id) continue;
    messages.push_back(message_of(cache, statuses[i]));
  }
  std::vector<WatchedJob> rest;
  for (auto& [jid, job] : waiting) rest.push_back(std::move(job));
  std::ranges::sort(rest, {}, &WatchedJob::due);
  core.storage.replace_watched_jobs(destination, taken, rest, messages);
}

void tell_if_the_store_is_up(Cache& cache, size_t destination, bool as_shipper) {
  try {
    tell_of_finished_jobs(cache, destination, as_shipper);
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
  }
}

}  // namespace

DrainReport Cache::drain(Duration budget) {
  for (size_t mirror = 1; mirror < destinations(); ++mirror)
    tell_if_the_store_is_up(*this, mirror, false);
  return core_->storage.drain(budget);
}

DrainReport Cache::ship(size_t destination, Duration budget) {
  if (destination > 0 && destination < destinations())
    tell_if_the_store_is_up(*this, destination, true);
  return core_->storage.ship(destination, budget);
}

void Cache::queue_rejected() { core_->storage.queue_rejected(); }

size_t Cache::destinations() const { return core_->storage.destinations(); }

}  // namespace jobcache
