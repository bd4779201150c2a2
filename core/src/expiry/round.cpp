#include "expiry/round.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "fleet/follower.hpp"
#include "mirrors/job_messages.hpp"
#include "slices/slices.hpp"

namespace jobcache {
namespace {

// Writers may wait while a batch is erased. This is some thousands of small returns.
constexpr size_t kJobsInBatch = 256;
constexpr int64_t kSizeOfBatch = int64_t{1} << 20;

}  // namespace

Round::Round(Core& given, const ExpiryOrder& order, const std::vector<MasterNote>& notes,
             const ExpiryClock& clock)
    : core(given),
      retention(given.options, order.keep, unshipped_since(given, notes, clock), clock,
                given.now()),
      now(given.now()),
      walker(bare_store_walker(given.storage)),
      order_(order) {}

void Round::erase_expired(const StoredJob& stored, const Decision& decision) {
  // The store may count the time of a damaged fact that it cannot give to readers.
  add(stored, std::max(stored.newest, later(stored.record.updated, now - decision.due)),
      decision.rule == 0 ? "keep" : concat("rule ", decision.rule), decision.keep);
}

void Round::erase_for_room(const StoredJob& stored) { add(stored, stored.newest, "max_size", 0); }

void Round::notice_future_date(const StoredJob& stored) {
  if (is_dry()) return;
  try {
    core.storage.with_store(
        [&](Store& store) { store.put({{future_date_fact(stored, core.stamp())}}); });
  } catch (const Error& error) {  // A store that is too full for it must still be emptied.
    log(core.options, LogLevel::kInfo, concat("a job dated in the future stays: ", error.what()));
  }
}

void Round::add(const StoredJob& stored, Time newest, std::string reason, Duration keep) {
  const auto is_same = [&stored](const PendingErasure& other) {
    return other.place.position.job == stored.place.position.job;
  };
  if (batch_.size() == kJobsInBatch || batch_size_ + stored.size() > kSizeOfBatch ||
      std::ranges::any_of(batch_, is_same)) {
    erase_batch();
  }
  PendingErasure pending{stored.place,  newest,        std::nullopt,
                         stored.events, stored.size(), NewsKeeper::highstates_in(stored.record)};
  if (stored.is_job) {
    pending.job = ExpiredJob{stored.record.job, stored.record.updated, std::move(reason), keep};
  }
  batch_size_ += pending.size;
  batch_.push_back(std::move(pending));
}

// For each of the batch, whether it is of this space and went.
std::vector<bool> Round::erase(Space space) {
  std::vector<bool> gone(batch_.size());
  std::vector<std::string> jobs;
  std::vector<NewsKeeper::Run> highstates;
  for (const PendingErasure& pending : batch_) {
    if (pending.place.space != space) continue;
    jobs.push_back(pending.place.position.job);
    highstates.insert(highstates.end(), pending.highstates.begin(), pending.highstates.end());
  }
  if (jobs.empty()) return gone;

  // Their spooled facts would arrive later, as half a job.
  const std::vector<std::string> spooled = core.storage.spooled(space, jobs);
  const auto untold = space == Space::kJobs ? untold_jobs(core, jobs) : std::vector<std::string>();
  const auto unsaved = space == Space::kJobs && !is_dry() ? keeper_.save(jobs, highstates)
                                                          : std::vector<std::string>();
  std::vector<Erasure> erasures;
  std::vector<size_t> indexes;
  for (size_t i = 0; i < batch_.size(); ++i) {
    const std::string& job = batch_[i].place.position.job;
    if (batch_[i].place.space != space || std::ranges::count(spooled, job) > 0) continue;
    if (std::ranges::binary_search(untold, job)) continue;
    if (std::ranges::binary_search(unsaved, job)) continue;
    erasures.push_back({space, job, batch_[i].newest});
    indexes.push_back(i);
  }
  if (!is_dry() && !erasures.empty()) {
    core.storage.with_store([&](Store& store) { store.erase(erasures); });
  }
  for (size_t i = 0; i < erasures.size(); ++i) gone[indexes[i]] = is_dry() || erasures[i].erased;
  return gone;
}

void Round::erase_batch() {
  const std::vector<bool> jobs_gone = erase(Space::kJobs);
  const std::vector<bool> events_gone = erase(Space::kEvents);
  for (size_t i = 0; i < batch_.size(); ++i) {
    const PendingErasure& pending = batch_[i];
    if (!jobs_gone[i] && !events_gone[i]) {
      spared_.push_back(pending.place);
      continue;
    }
    report_.jobs += pending.job.has_value();
    report_.events += pending.events;
    report_.size += pending.size;
    if (pending.job && order_.each) order_.each(*pending.job);
  }
  batch_.clear();
  batch_size_ = 0;
}

std::vector<Place> Round::flush() {
  erase_batch();
  return std::exchange(spared_, {});
}

bool Round::tidy() {
  if (is_dry()) return true;
  const bool done = tidy_store(core, deadline_, report_.jobs + report_.events > 0);
  keeper_.write_held();
  return done;
}

bool tidy_store(Core& core, Time deadline, bool has_erased) {
  bool caught_up = true;
  try {
    // Tidying shortens the feed, so its readers go first: expiry may have filled it with erasures.
    const Duration budget = std::max<Duration>(deadline - steady_time(), 0) / 3;
    if (has_erased) follow(core, budget);
    caught_up = keep_slices(core, budget);
  } catch (const Error& error) {  // A store that is too full for it must still get its room back.
    log(core.options, LogLevel::kInfo, concat("the digests are left behind: ", error.what()));
  }
  for (;;) {
    bool more = false;
    core.storage.with_store([&more](Store& store) { more = store.tidy(); });
    if (!more || steady_time() >= deadline) return !more && caught_up;
    // Locks are not fair: without a pause the next step could win it again from a waiting writer.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace jobcache
