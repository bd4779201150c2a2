#include "storage/old_spool.hpp"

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
  for (const Space space : kSpaces) {
    std::vector<Erasure> erasures;
    for (const std::string& job : jobs_of(old->scan({.space = space, .limit = kOldJobsAtOnce}))) {
      for (const Fact& fact : old->read({space, {&job, 1}})) {  // One payload in memory at a time.
        keep(old->read({space, {&job, 1}, kinds(fact.kind), kAllKinds, {&fact.key, 1}}));
      }
      erasures.push_back({space, job, INT64_MAX});
    }
    old->erase(erasures);
  }
  while (old->tidy()) {
  }
  return true;
}

}  // namespace jobcache
