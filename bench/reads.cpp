#include "bench/reads.hpp"

#include <jobcache/questions.hpp>

#include "base/units.hpp"
#include "bench/read_back.hpp"
#include "bench/writing.hpp"

namespace jobcache::bench {
namespace {

constexpr int64_t kFillingBatch = 250;
constexpr int64_t kPingJobs = 20;
constexpr int64_t kScheduledJobsOfMinion = 10;

// What a question is about: one of the ping jobs, and one of the minions.
struct Topic {
  std::string jid;
  std::string minion;
};

struct Question {
  const char* name;
  void (*ask)(Cache& cache, const Topic& topic);
};

void pass_over_job(const ListedJob& /*job*/) {}
void pass_over_return(Return& /*each*/) {}

constexpr Question kQuestions[] = {
    {"load", [](Cache& cache, const Topic& topic) { cache.load(topic.jid); }},
    {"status", [](Cache& cache, const Topic& topic) { status(cache, {.jids = {topic.jid}}); }},
    {"returns",
     [](Cache& cache, const Topic& topic) { cache.returns(topic.jid, {}, pass_over_return); }},
    {"jobs", [](Cache& cache, const Topic&) { jobs(cache, {}, pass_over_job); }},
    {"minion",
     [](Cache& cache, const Topic& topic) {
       jobs(cache, {.filter = {.minions = {topic.minion}}}, pass_over_job);
     }},
    {"latest", [](Cache& cache, const Topic&) { latest(cache, {}); }},
};

Result fill(const Options& options, Settings settings, const Plan& plan, int64_t returns) {
  settings.batch = kFillingBatch;
  settings.returns = returns;
  WorkerPool pool(writer_tasks(plan, settings, [&] { return cache_target(options); }));
  pool.run([&] { settings.progress("filling", pool.count(), returns); });
  Result result = pool.result("fill", 0, plan.writers());
  result.lost = read_back(options, plan, settings);
  return result;
}

Result measure_question(const Options& options, Settings settings, const Plan& pings,
                        const Question& question) {
  const auto ask = [&](Worker& worker) {
    Cache cache(options);
    worker.start();
    int64_t turn = 0;
    do {
      const Topic topic{pings.jid(turn % kPingJobs),
                        pings.fleet().minions()[turn % settings.minions]};
      worker.time([&] { question.ask(cache, topic); });
      ++turn;
    } while (worker.goes_on());
  };
  settings.duration /= std::ssize(kQuestions);
  WorkerPool pool({{"reader", ask}}, settings.duration);
  run_timed(pool, Workload::kReads, settings);
  return pool.result(question.name, 0, 1);
}

}  // namespace

std::vector<Result> measure_reads(const Options& options, const Settings& settings) {
  const Plan pings(Workload::kPing, settings, system_time());
  const Plan scheduled(Workload::kScheduled, settings, system_time());
  std::vector<Result> results = {fill(options, settings, pings, kPingJobs * settings.minions)};
  results[0].lost +=
      fill(options, settings, scheduled, kScheduledJobsOfMinion * settings.minions).lost;
  for (const Question& question : kQuestions) {
    if (results[0].lost > 0 || interrupted()) break;
    results.push_back(measure_question(options, settings, pings, question));
  }
  return results;
}

}  // namespace jobcache::bench
