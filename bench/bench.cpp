#include "bench/bench.hpp"

#include <algorithm>
#include <jobcache/error.hpp>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/mixed.hpp"
#include "bench/pool.hpp"
#include "bench/read_back.hpp"
#include "bench/reads.hpp"
#include "bench/scratch.hpp"
#include "bench/writing.hpp"

namespace jobcache::bench {
namespace {

constexpr std::string_view kNames[] = {"ping", "highstate", "scheduled", "reads", "mixed"};

Result measure_writes(const Scratch& scratch, const Settings& settings, Workload workload) {
  const Plan plan(workload, settings, system_time());
  const Footprint before = scratch.footprint();
  Result result = write(plan, settings, [&] { return cache_target(scratch.options()); });
  result.set_growth(before, scratch.footprint());
  result.lost = read_back(scratch.options(), plan, settings);
  return result;
}

std::vector<Result> measure(const Scratch& scratch, const Settings& settings, Workload workload) {
  if (workload < Workload::kReads) return {measure_writes(scratch, settings, workload)};
  // These two start from an empty store: how much earlier workloads wrote depends on its speed.
  scratch.clear();
  return workload == Workload::kReads ? measure_reads(scratch.options(), settings)
                                      : measure_mixed(scratch.options(), settings);
}

}  // namespace

std::string_view name_of(Workload workload) { return kNames[static_cast<int>(workload)]; }

Workload workload_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found != std::end(kNames)) return static_cast<Workload>(found - kNames);
  throw Error(
      Error::kInvalid,
      concat("--workload takes ping, highstate, scheduled, reads or mixed, not ", in_quotes(name)));
}

std::vector<Workload> all_workloads() {
  std::vector<Workload> all;
  for (const std::string_view name : kNames) all.push_back(workload_named(name));
  return all;
}

void check_range(std::string_view option, int64_t value, int64_t most) {
  if (value >= 1 && value <= most) return;
  throw Error(Error::kInvalid, concat(option, " takes a number from 1 to ", most, ", not ", value));
}

void check_duration(Duration duration) {
  if (duration > 0 && duration <= 30 * kDay) return;
  throw Error(Error::kInvalid, "--duration must be over 0, and 30d at most");
}

void Settings::check() const {
  check_range("--writers", writers, kMostWriters);
  check_range("--minions", minions, kMostMinions);
  check_range("--batch", batch, 10'000);
  if (minions < writers) {
    throw Error(Error::kInvalid, "each writer needs a minion; raise --minions or lower --writers");
  }
  check_duration(duration);
}

void require_empty_store(const Options& options) { Scratch(options, {}).require_empty(); }

void run(const Options& options, const Settings& settings, std::vector<Workload> workloads,
         const std::function<void(const Result&)>& each) {
  settings.check();
  sort_distinct(workloads);
  const Scratch scratch(options, settings.progress);
  scratch.borrow([&] {
    for (const Workload workload : workloads) {
      for (Result& result : measure(scratch, settings, workload)) {
        if (interrupted()) break;
        result.store = scratch.name();
        result.workload = name_of(workload);
        each(result);
      }
      if (interrupted()) break;
    }
  });
}

}  // namespace jobcache::bench
