// What a job's page is drawn from. It takes in the job's news, so that a drawing costs what has
// changed and what is shown, however many minions the job has.
#pragma once

#include <jobcache/changes.hpp>
#include <map>
#include <set>

#include "console/chart.hpp"
#include "console/results.hpp"

namespace jobcache::cli::console {

using Names = std::set<std::string>;

// When the returns came, no finer than a chart of them can show.
struct Timeline {
  void add(Duration after, bool succeeded);  // After the job's start.

  Duration step = kMillisecond;
  std::map<Duration, Bar> bars;
  int64_t returns = 0;
  Duration last = 0;
};

struct JobSheet : Memory {
  JobSheet(Cache& cache, StatusQuery given) : query(std::move(given)), watch(cache, query) {}

  // Each call must be for the same filter. Throws kUnknownJob.
  void catch_up(const Source& source);
  size_t bytes() const override;

  size_t minions() const { return succeeded.size() + failed.size() + missing.size(); }
  bool is_dry() const;  // Nothing at all was applied.

  const StatusQuery query;
  JobWatch watch;
  Status status;  // Less its arrivals and the lists that follow.
  Names succeeded, failed, missing, changed, pending, ignored;
  bool failed_on_master = false;  // The lists of an orchestration with steps leave the master out.
  int64_t dry = 0;
  Timeline timeline;
  Results results;
  bool partial = false;
};

}  // namespace jobcache::cli::console
