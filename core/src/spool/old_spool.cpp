#include "spool/old_spool.hpp"

#include <algorithm>
#include <jobcache/files.hpp>

namespace jobcache {
namespace {

constexpr size_t kOldJobsAtOnce = 64;
constexpr off_t kOldGateByte = 0;  // Of the file `lock`; release 1's writers share it.

}  // namespace

void for_each_fact_in(Store& store, const std::function<void(const Fact&)>& each) {
  for (const Space space : kSpaces) {
    for (ScanQuery page{.space = space, .limit = kOldJobsAtOnce};;) {
      const std::vector<Position> positions = store.scan(page);
      if (positions.empty()) break;
      for (const Fact& fact : store.read({space, jobs_of(positions)})) each(fact);
      page.after = positions.back();
    }
  }
}

bool move_some_jobs(Store& store, const std::function<void(std::span<const Fact>)>& keep) {
  bool moved = false;
  for (const Space space : kSpaces) {
    std::vector<Erasure> erasures;
    for (const std::string& job : jobs_of(store.scan({.space = space, .limit = kOldJobsAtOnce}))) {
      Time newest = INT64_MAX;
      for (const Fact& fact : store.read({space, {&job, 1}})) {  // One payload in memory at a time.
        keep(store.read({space, {&job, 1}, kinds(fact.kind), kAllKinds, {&fact.key, 1}}));
        newest = newest == INT64_MAX ? fact.time : std::max(newest, fact.time);
      }
      erasures.push_back({space, job, newest});
    }
    store.erase(erasures);
    moved |= std::ranges::any_of(erasures, &Erasure::erased);
  }
  while (store.tidy()) {
  }
  return moved;
}

Options spool_store_options(const Options& options) {
  return {.power_safe = options.power_safe, .group = options.group, .read_only = options.read_only};
}

Store* OldSpool::store() {
  const std::string path = spool_ + "/waiting";
  if (access(path.c_str(), R_OK) != 0) return nullptr;
  if (!store_) store_.emplace(file_url(path), options_, log_);
  const auto has_jobs = [&](Space space) {
    return !store_->scan({.space = space, .limit = 1}).empty();
  };
  return std::ranges::any_of(kSpaces, has_jobs) ? &*store_ : nullptr;
}

void OldSpool::for_each_fact(const std::function<void(const Fact&)>& each) {
  if (Store* old = store()) for_each_fact_in(*old, each);
}

bool OldSpool::hand_over(const std::function<void(std::span<const Fact>)>& keep) {
  Store* old = store();
  if (old == nullptr) return false;
  const plugin::Fd file =
      plugin::Folder(spool_, options_.group, false).open("lock", O_RDWR | O_CREAT);
  const auto gate = plugin::ByteLock::take(file.get(), kOldGateByte, plugin::ByteLock::kExclusive,
                                           std::chrono::seconds(1), spool_);
  return move_some_jobs(*old, keep);
}

}  // namespace jobcache
