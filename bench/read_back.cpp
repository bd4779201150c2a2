#include "bench/read_back.hpp"

#include <algorithm>
#include <jobcache/cache.hpp>
#include <map>

namespace jobcache::bench {
namespace {

constexpr size_t kReturnsInRead = 250;
constexpr int64_t kMostCheckers = 4;

// Steps that are checked together: of one job, or of jobs with one return each.
std::vector<Step> steps_of_one_read(const Plan& plan, int64_t writer, int64_t first, int64_t end) {
  std::vector<Step> steps;
  for (int64_t number = first; number < end && steps.size() < kReturnsInRead; ++number) {
    const Step step = plan.step(writer, number);
    const bool fits = steps.empty() || step.job == steps[0].job ||
                      (step.kind == JobKind::kScheduled && steps[0].kind == JobKind::kScheduled);
    if (!fits) break;
    steps.push_back(step);
  }
  return steps;
}

int64_t count_lost(Cache& cache, const Plan& plan, std::span<const Step> steps) {
  const Fleet& fleet = plan.fleet();
  std::map<std::string, std::map<std::string, Step>> jobs;  // By jid, then by minion.
  for (const Step& step : steps) jobs[plan.jid(step.job)][fleet.minions()[step.minion]] = step;

  int64_t lost = 0;
  std::string written;
  for (const auto& job : jobs) {
    std::vector<std::string> minions;
    for (const auto& [minion, step] : job.second) minions.push_back(minion);
    lost += std::ssize(minions);
    try {
      cache.returns(job.first, minions, [&](const Return& answer) {
        const Step& step = job.second.at(answer.minion);
        fleet.make_return(step.kind, job.first, step.minion, written);
        lost -= answer.payload == written ? 1 : 0;
      });
    } catch (const Error& error) {
      if (error.code() != Error::kUnknownJob) throw;
    }
  }
  return lost;
}

}  // namespace

void read_back_some(Cache& cache, const Plan& plan, int64_t writer, int64_t end) {
  Lane& lane = plan.lane(writer);
  const std::vector<Step> steps = steps_of_one_read(plan, writer, lane.read_back, end);
  if (steps.empty()) return;
  lane.lost += count_lost(cache, plan, steps);
  lane.read_back += std::ssize(steps);
}

int64_t read_back(const Options& options, const Plan& plan, const Settings& settings) {
  const auto sum_of = [&plan](std::atomic<int64_t> Lane::*field) {
    int64_t sum = 0;
    for (int64_t writer = 0; writer < plan.writers(); ++writer) sum += plan.lane(writer).*field;
    return sum;
  };
  const Shared<std::atomic<int64_t>> next_writer;
  const auto check = [&](Worker& worker) {
    Cache cache(options);
    for (int64_t writer = 0; (writer = next_writer[0]++) < plan.writers();) {
      const Lane& lane = plan.lane(writer);
      while (lane.read_back < lane.acknowledged && worker.goes_on()) {
        worker.persist([&] { read_back_some(cache, plan, writer, lane.acknowledged); });
      }
    }
  };
  WorkerPool(
      std::vector<WorkerPool::Task>(std::min(plan.writers(), kMostCheckers), {"read-back", check}))
      .run([&] {
        settings.progress("reading back", sum_of(&Lane::read_back), sum_of(&Lane::acknowledged));
      });
  return sum_of(&Lane::lost);
}

}  // namespace jobcache::bench
