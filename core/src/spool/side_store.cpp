#include "spool/side_store.hpp"

#include <algorithm>

namespace jobcache {
namespace {

constexpr size_t kSideJobsAtOnce = 64;

}  // namespace

void for_each_fact_in(Store& store, const std::function<void(const Fact&)>& each) {
  for (const Space space : kSpaces) {
    for (ScanQuery page{.space = space, .limit = kSideJobsAtOnce};;) {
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
    for (const std::string& job : jobs_of(store.scan({.space = space, .limit = kSideJobsAtOnce}))) {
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

Options side_store_options(const Options& options) {
  return {.power_safe = options.power_safe, .group = options.group, .read_only = options.read_only};
}

}  // namespace jobcache
