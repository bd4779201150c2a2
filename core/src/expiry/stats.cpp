#include <algorithm>
#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "expiry/master_notes.hpp"
#include "mirrors/shipping.hpp"
#include "slices/large_jobs.hpp"

namespace jobcache {
namespace {

constexpr size_t kFunctionsShown = 10;

std::vector<FunctionStats> largest(const std::map<std::string, FunctionStats>& functions) {
  std::vector<FunctionStats> list;
  for (const auto& [name, function] : functions) {
    list.push_back(function);
    list.back().function = name;
  }
  std::sort(list.begin(), list.end(), [](const FunctionStats& a, const FunctionStats& b) {
    return std::tie(b.size, a.function) < std::tie(a.size, b.function);
  });
  if (list.size() > kFunctionsShown) list.resize(kFunctionsShown);
  return list;
}

Stats store_stats(Core& core) {
  Stats stats;
  std::map<std::string, FunctionStats> functions;
  SliceTree tree(core.storage, SliceSource::kStore);
  tree.known = digests_of_large_jobs(core);
  tree.refresh(tree.top());
  const Digest& digest = tree.top().digest;
  stats.events = digest.sums[Digest::kEvents];
  stats.conflicts = digest.sums[Digest::kConflicts];
  stats.payload_bytes = digest.sums[Digest::kPayloadBytes];
  stats.stored_bytes = digest.sums[Digest::kStoredBytes];
  stats.size = digest.sums[Digest::kSize];
  for (const auto& [of_class, totals] : digest.classes) {
    if (totals.jobs == 0) continue;
    stats.jobs += totals.jobs;
    stats.returns += totals.returns;
    stats.oldest = std::min(stats.oldest.value_or(INT64_MAX), totals.first);
    FunctionStats& function = functions[join(of_class.functions, ",")];
    function.jobs += totals.jobs;
    function.returns += totals.returns;
    function.size += totals.size;
  }
  stats.functions = largest(functions);

  core.storage.with_store([&stats](Store& store) {
    if (const int64_t bytes = store.describe().bytes; bytes > 0) stats.backend_bytes = bytes;
  });
  stats.policies = noted_policies(core);
  stats.policies_differ = std::ranges::any_of(stats.policies, [&stats](const MasterPolicy& each) {
    return each.policy != stats.policies.front().policy;
  });
  return stats;
}

}  // namespace

Stats stats(Cache& cache) {
  Core& core = cache.core();
  const std::vector<Backlog> backlogs = backlogs_with_untold(core);
  Stats stats;
  try {
    stats = store_stats(core);
    stats.follower_lag = follower_lag(cache);
  } catch (const Error& error) {
    // An outage is when the backlog matters most.
    if (error.code() != Error::kUnavailable || backlogs.empty()) throw;
    log(core.options, LogLevel::kWarning, concat("only the spool is counted: ", error.what()));
    stats.partial = true;
  }
  const Time now = core.now();
  for (const Backlog& backlog : backlogs) {
    SpoolStats spool{backlog.store, backlog.mirror, backlog.facts, backlog.bytes};
    if (backlog.oldest) spool.age = std::max<Duration>(now - *backlog.oldest, 0);
    spool.rejected = backlog.rejected;
    spool.has_shipper = backlog.has_shipper;
    spool.outage = backlog.outage;
    spool.cap = backlog.cap;
    spool.outcomes_only = backlog.outcomes_only;
    stats.spools.push_back(std::move(spool));
  }
  return stats;
}

}  // namespace jobcache
