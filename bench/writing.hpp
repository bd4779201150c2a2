// Carries out a plan's writes, and times them.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bench/plan.hpp"

namespace jobcache::bench {

struct Delivery {
  std::string jid;
  std::string_view minion;
  std::string payload;
};

// Where one process's returns go. It is connected once it is made.
class Target {
 public:
  virtual ~Target() = default;

  virtual void save(std::span<const Delivery> returns) = 0;  // As one write.

  // What only a job cache does. An empty jid leaves the choice to the writer.
  virtual std::string new_jid() { return {}; }
  virtual void publish(std::string_view /*jid*/, std::string_view /*load*/,
                       const std::vector<std::string>& /*minions*/) {}
  virtual Time now() const;
};

using TargetMaker = std::function<std::unique_ptr<Target>()>;

std::unique_ptr<Target> cache_target(const Options& options);

// A task for each of the plan's writers. One that is started again goes on where it was.
std::vector<WorkerPool::Task> writer_tasks(const Plan& plan, const Settings& settings,
                                           const TargetMaker& make_target);

// Runs a pool, showing how much of the duration has passed.
void run_timed(WorkerPool& pool, Workload workload, const Settings& settings);

Result write(const Plan& plan, const Settings& settings, const TargetMaker& make_target);

}  // namespace jobcache::bench
