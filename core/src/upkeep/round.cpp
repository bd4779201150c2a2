#include "upkeep/round.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/text.hpp"

namespace jobcache {
namespace {

// Writers may wait while a batch is erased. This is some thousands of small returns.
constexpr size_t kJobsInBatch = 256;
constexpr int64_t kSizeOfBatch = int64_t{1} << 20;

}  // namespace

Round::Round(Core& given, const ExpiryOrder& order)
    : core(given),
      retention(given.options, order.keep),
      now(given.now()),
      reader(given.storage),
      order_(order) {}

void Round::erase_expired(const Holding& holding, const Ruling& ruling) {
  // The store may know the time of a fact that it is too damaged to yield.
  add(holding, std::max(holding.newest, now - ruling.wait),
      ruling.rule == 0 ? "keep" : concat("rule ", ruling.rule), ruling.keep);
}

void Round::erase_for_room(const Holding& holding) { add(holding, holding.newest, "max_size", 0); }

void Round::add(const Holding& holding, Time newest, std::string reason, Duration keep) {
  const auto is_same = [&holding](const Doomed& other) {
    return other.place.position.job == holding.place.position.job;
  };
  if (batch_.size() == kJobsInBatch || batch_size_ + holding.size() > kSizeOfBatch ||
      std::ranges::any_of(batch_, is_same)) {
    erase_batch();
  }
  Doomed doomed{holding.place, newest, std::nullopt, holding.events, holding.size()};
  if (holding.is_job) {
    doomed.job = ExpiredJob{holding.record.job, holding.record.updated, std::move(reason), keep};
  }
  batch_size_ += doomed.size;
  batch_.push_back(std::move(doomed));
}

// For each of the batch, whether it is of this space and went.
std::vector<bool> Round::erase(Space space) {
  std::vector<bool> gone(batch_.size());
  std::vector<std::string> jobs;
  for (const Doomed& doomed : batch_) {
    if (doomed.place.space == space) jobs.push_back(doomed.place.position.job);
  }
  if (jobs.empty()) return gone;

  // Their spooled facts would arrive later, as half a job.
  const std::vector<std::string> spooled = core.storage.spooled(space, jobs);
  std::vector<Erasure> erasures;
  std::vector<size_t> indexes;
  for (size_t i = 0; i < batch_.size(); ++i) {
    const std::string& job = batch_[i].place.position.job;
    if (batch_[i].place.space != space || std::ranges::count(spooled, job) > 0) continue;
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
    const Doomed& doomed = batch_[i];
    if (!jobs_gone[i] && !events_gone[i]) {
      spared_.push_back(doomed.place);
      continue;
    }
    report_.jobs += doomed.job.has_value();
    report_.events += doomed.events;
    report_.size += doomed.size;
    if (doomed.job && order_.each) order_.each(*doomed.job);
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
  for (;;) {
    bool more = false;
    core.storage.with_store([&more](Store& store) { more = store.tidy(); });
    if (!more || !has_time()) return !more;
    // Locks are not fair: without a pause the next step could win it again from a waiting writer.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace jobcache
