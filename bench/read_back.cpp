#include "bench/read_back.hpp"

#include <algorithm>

#include "core.hpp"
#include "facts/codec.hpp"

namespace jobcache::bench {
namespace {

constexpr size_t kReturnsInRead = 250;
constexpr int64_t kMostCheckers = 4;

// Steps that one read covers: of one job, or of jobs with one return each.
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
  const bool one_job = steps[0].kind != JobKind::kScheduled;
  std::vector<std::string> jids;
  std::vector<std::string> keys;
  for (const Step& step : steps) {
    if (jids.empty() || !one_job) jids.push_back(plan.jid(step.job));
    if (one_job) keys.push_back(fleet.minions()[step.minion]);
  }
  const Facts read = cache.core().storage.read({.jobs = jids,
                                                .kinds = kinds(Kind::kReturn),
                                                .payloads = kinds(Kind::kReturn),
                                                .keys = keys});

  int64_t lost = 0;
  std::string written;
  const auto name_of_fact = [](const Fact& fact) { return std::tie(fact.job, fact.key); };
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::string& jid = jids[one_job ? 0 : i];
    const auto name = std::tie(jid, fleet.minions()[steps[i].minion]);
    const auto found = std::ranges::lower_bound(read.facts, name, {}, name_of_fact);
    fleet.make_return(steps[i].kind, jid, steps[i].minion, written);
    lost +=
        found == read.facts.end() || name_of_fact(*found) != name || payload_of(*found) != written;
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
