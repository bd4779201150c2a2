#include <algorithm>
#include <jobcache/setup.hpp>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "expiry/base_expiry.hpp"
#include "store/store.hpp"

namespace jobcache {

StoreInfo store_info(const Options& options) {
  LogLines unread;
  Store store(options.url, options, unread);
  if (store.plugin().is_sink()) {
    throw Error(Error::kInvalid,
                concat(store.name(), " is a sink, which can be neither read back nor cleaned up; ",
                       "give the URL of a store"));
  }
  const auto is_empty = [&](Space space) {
    return store.scan({.space = space, .limit = 1}).empty();
  };
  return {std::ranges::all_of(kSpaces, is_empty), store.exists() ? store.describe().bytes : 0};
}

void erase_own_jobs(const Options& options, const std::function<void(int64_t)>& erased) {
  constexpr size_t kJobsAtOnce = 250;
  LogLines unread;
  Store store(options.url, options, unread);
  for (const Space space : {Space::kJobs, Space::kNotes}) {
    // A note that names no master, such as a minion's record, may be about the jobs that are left.
    const bool shared = space == Space::kNotes && !store.scan({.limit = 1}).empty();
    for (ScanQuery query{.space = space, .limit = kJobsAtOnce};;) {
      const std::vector<Position> page = store.scan(query);
      if (page.empty()) break;
      const Time began = system_time();
      const std::vector<std::string> jobs = jobs_of(page);
      std::set<std::string> own(jobs.begin(), jobs.end());
      // Returns need no reading, since each comes with a load.
      for (const Fact& fact : store.read({space, jobs, kAllKinds & ~kinds(Kind::kReturn)})) {
        if (fact.master.empty() ? shared : fact.master != options.master) own.erase(fact.job);
      }
      std::vector<Erasure> erasures;
      for (const std::string& job : own) erasures.push_back({space, job, began});
      store.erase(erasures);
      erased(std::ssize(erasures));
      query.after = page.back();
    }
  }
  Cache cache(options);
  BaseExpiry::finish(cache.core());
  while (store.tidy()) continue;
}

}  // namespace jobcache
