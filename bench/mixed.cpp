#include "bench/mixed.hpp"

#include <deque>
#include <jobcache/questions.hpp>
#include <jobcache/upkeep.hpp>

#include "base/units.hpp"
#include "bench/read_back.hpp"
#include "bench/writing.hpp"

namespace jobcache::bench {
namespace {

constexpr Duration kLongestKeep = 20 * kSecond;
constexpr Duration kReadersPause = 50 * kMillisecond;
constexpr int kRoundsInKeep = 10;

// As an operator who watches the newest job.
void keep_reading(const Options& options, Worker& worker) {
  Cache cache(options);
  for (worker.start(); worker.goes_on(); pause_for(kReadersPause)) {
    worker.time([&] {
      std::vector<std::string> newest;
      jobs(cache, {.limit = 1}, [&](const ListedJob& each) { newest.push_back(each.job.jid); });
      if (!newest.empty()) status(cache, {.jids = newest});
    });
  }
}

// How far the writers had come at some moment. Whatever they write later is no older than `time`.
struct Checkpoint {
  Time time = INT64_MAX;
  std::vector<int64_t> acknowledged;

  explicit Checkpoint(const Plan& plan) {
    for (int64_t writer = 0; writer < plan.writers(); ++writer) {
      time = std::min<Time>(time, plan.lane(writer).writing_since);
      acknowledged.push_back(plan.lane(writer).acknowledged);
    }
  }
};

// Reads each return back just before it expires, which gives it the longest time to get lost. The
// clock of expiry is held back, so that it never takes what has not been checked.
void keep_expiring(Options options, const Plan& plan, Duration keep, Worker& worker) {
  Time checked_until = 0;
  options.clock = [&] { return checked_until + keep; };
  options.keep = kForever;  // Should a master begin to use the store, its jobs stay.
  options.rules = {{.users = {kBenchName}, .keep = keep}};
  options.abandon_after = 0;
  Cache cache(options);

  std::deque<Checkpoint> checkpoints;
  for (worker.start(); worker.goes_on(); pause_for(keep / kRoundsInKeep)) {
    checkpoints.emplace_back(plan);
    std::optional<Checkpoint> due;
    while (!checkpoints.empty() && checkpoints.front().time + keep < system_time()) {
      due = std::move(checkpoints.front());
      checkpoints.pop_front();
    }
    if (!due || due->time == 0) continue;
    for (int64_t writer = 0; writer < plan.writers(); ++writer) {
      while (plan.lane(writer).read_back < due->acknowledged[writer]) {
        if (!worker.goes_on()) return;
        worker.persist([&] { read_back_some(cache, plan, writer, due->acknowledged[writer]); });
      }
    }
    checked_until = due->time;
    worker.time([&] { upkeep(cache, keep); });
  }
}

}  // namespace

std::vector<Result> measure_mixed(const Options& options, const Settings& settings) {
  const Plan plan(Workload::kMixed, settings, system_time());
  const Duration keep = std::clamp(settings.duration / 4, kMillisecond, kLongestKeep);
  auto tasks = writer_tasks(plan, settings, [&] { return cache_target(options); });
  tasks.push_back({"reader", [&](Worker& worker) { keep_reading(options, worker); }});
  tasks.push_back({"expiry", [&](Worker& worker) { keep_expiring(options, plan, keep, worker); }});

  WorkerPool pool(std::move(tasks), settings.duration, true);
  run_timed(pool, Workload::kMixed, settings);
  std::vector<Result> results = {pool.result("write", 0, plan.writers()),
                                 pool.result("read", plan.writers(), 1),
                                 pool.result("expire", plan.writers() + 1, 1)};
  results[0].lost = read_back(options, plan, settings);
  return results;
}

}  // namespace jobcache::bench
