#include <algorithm>
#include <jobcache/upkeep.hpp>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "expiry/master_notes.hpp"
#include "expiry/stored_job.hpp"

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
  Position cursor = Position::oldest();
  JobWalker walker = bare_store_walker(core.storage);
  for_each_stored(walker, cursor, false, [&](const StoredJob& stored) {
    const JobRecord& record = stored.record;
    stats.events += stored.events;
    stats.payload_bytes += record.size;
    stats.stored_bytes += record.stored_size;
    stats.size += stored.size();
    if (!stored.is_job) return true;

    ++stats.jobs;
    stats.returns += std::ssize(record.returns);
    stats.conflicts += std::ssize(record.conflicting) + record.reused;
    if (!stats.oldest) stats.oldest = record.job.started;
    FunctionStats& function = functions[join(record.job.functions, ",")];
    ++function.jobs;
    function.returns += std::ssize(record.returns);
    function.size += stored.size();
    return true;
  });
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
  const std::vector<Backlog> backlogs = core.storage.backlogs();
  Stats stats;
  try {
    stats = store_stats(core);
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
