// Draining and shipping, and with them the one message that a mirror gets of each finished job.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "core.hpp"
#include "facts/seal.hpp"
#include "mirrors/outlets.hpp"
#include "mirrors/sink.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"
#include "questions/rows.hpp"
#include "storage/mirror_filter.hpp"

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
  const Time abandoned = record->updated + patience - std::min(patience / 10, 10 * kSecond);
  if (now >= abandoned) return std::nullopt;
  return std::min(abandoned, now + std::clamp((now - job.since) / 8, kSecond / 10, kMinute / 2));
}

void tell_of_finished_jobs(Cache& cache, size_t destination, bool as_shipper) {
  Core& core = cache.core();
  const Time now = core.now();
  const Mirror& settings = core.options.mirrors[destination];
  if ((settings.send & Mirror::kJobs) == 0 || core.options.spool_dir.empty()) return;
  WatchedJobs taken;
  core.storage.with_mirror(destination, [&](MirrorQueue& mirror) {
    StoreHealth& health = mirror.spool.health();
    if (as_shipper || !health.has_shipper(health.state())) taken = mirror.watch_list.take(now);
  });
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
    const Rule& when = settings.when;
    if (of_interest && job_meets(when, status.job) &&
        accepts_outcome(when, status.verdict == Verdict::kSucceeded)) {
      finished.push_back(job);
      statuses.push_back(status);
    }
    waiting.erase(status.job.jid);
  }

  std::vector<Fact> messages;
  const auto receipts = claim_messages(core, id_of(settings), finished);
  for (size_t i = 0; i < finished.size(); ++i) {
    if (receipts[i].verdict != JOBCACHE_ADDED && receipts[i].digest != finished[i].id) continue;
    messages.push_back(message_of(cache, statuses[i]));
  }
  std::vector<WatchedJob> rest;
  for (auto& [jid, job] : waiting) rest.push_back(std::move(job));
  std::ranges::sort(rest, {}, &WatchedJob::due);
  core.storage.with_mirror(destination, [&](MirrorQueue& mirror) {
    if (!messages.empty()) mirror.spool.queue().add(messages);
    mirror.watch_list.replace(taken, rest);
  });
}

void tell_if_the_store_is_up(Cache& cache, size_t destination, bool as_shipper) {
  try {
    tell_of_finished_jobs(cache, destination, as_shipper);
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
  }
}

void drain_mirror(Cache& cache, size_t index, Time deadline, bool as_shipper, DrainReport& report) {
  Core& core = cache.core();
  tell_if_the_store_is_up(cache, index, as_shipper);
  report.finished &= drain_in_turns(deadline, [&](Time end) {
    Shipped state{};
    core.storage.with_mirror(index, [&](MirrorQueue& mirror) {
      const auto outlet = [&]() -> Outlet& { return outlet_of(mirror, core.options); };
      state = mirror.spool.drain(outlet, end, as_shipper, report);
    });
    return state;
  });
}

}  // namespace

DrainReport Cache::drain(Duration budget) {
  const Time deadline = steady_time() + budget;
  DrainReport report;
  std::exception_ptr store_down;
  try {
    report = core_->storage.drain(budget, false);
  } catch (const Error&) {
    store_down = std::current_exception();
  }
  // Each has a share of the time, so that a slow one starves no other.
  for (size_t left = core_->options.mirrors.size(), index = 0; left > 0; --left, ++index) {
    const Time now = steady_time();
    try {
      drain_mirror(*this, index, now + (deadline - now) / static_cast<Duration>(left), false,
                   report);
    } catch (const Error&) {
      report.finished = false;  // The log has the cause already.
    }
  }
  if (store_down) std::rethrow_exception(store_down);
  return report;
}

DrainReport Cache::ship(size_t destination, Duration budget) {
  if (destination >= destinations()) {
    throw Error(Error::kInvalid,
                concat("there is no destination ", destination, "; 0 is the store, ",
                       "and there are ", core_->options.mirrors.size(), " mirrors"));
  }
  if (destination == 0) return core_->storage.drain(budget, true);
  DrainReport report;
  drain_mirror(*this, destination - 1, steady_time() + budget, true, report);
  return report;
}

void Cache::queue_rejected() { core_->storage.queue_rejected(); }

size_t Cache::destinations() const { return 1 + core_->options.mirrors.size(); }

}  // namespace jobcache
