#include <algorithm>
#include <map>

#include "base/value.hpp"
#include "core.hpp"
#include "questions/filter.hpp"
#include "questions/selection.hpp"

namespace jobcache {
namespace {

// What the minions told Salt's probes about some jobs.
class ProbeAnswers {
 public:
  explicit ProbeAnswers(std::vector<ActiveJob>& jobs) {
    for (ActiveJob& job : jobs) jobs_[job.job.jid] = &job;
  }

  void add(const JobRecord& probe) {
    const bool lists_all = probe.job.functions == std::vector{std::string(kListRunning)};
    std::string asked_about;
    if (probe.job.functions == std::vector{std::string(kFindJob)}) {
      const std::vector<std::string> arguments = Value::trusted(probe.job.arguments).texts();
      if (!arguments.empty() && jobs_.contains(arguments.front())) asked_about = arguments.front();
    }
    for (const Return& answer : probe.returns) {
      for (const Sighting& sighting : answer.sightings) note(sighting, answer);
      if (!answer.succeeded) continue;
      if (lists_all) advance(listed_all_[answer.minion], probe.job.started);
      if (!asked_about.empty()) advance(asked_[{asked_about, answer.minion}], probe.job.started);
    }
  }

  // A minion that answered a probe without naming the job, and has not named it since, is not
  // running it.
  void set_state(const Job& job, Outstanding& minion) const {
    if (job.origin == Origin::kRunner) {  // Its master has said so, and no probe asks about it.
      minion.state = Outstanding::State::kRunning;
      return;
    }
    Time asked = -1;
    if (const auto at = listed_all_.find(minion.minion); at != listed_all_.end()) {
      asked = at->second;
    }
    if (const auto at = asked_.find({job.jid, minion.minion}); at != asked_.end()) {
      asked = std::max(asked, at->second);
    }
    if (asked > minion.last_seen.value_or(job.started)) {
      minion.state = Outstanding::State::kNotRunning;
    } else if (minion.last_seen) {
      minion.state = Outstanding::State::kRunning;
    }
  }

 private:
  static void advance(Time& latest, Time time) { latest = std::max(latest, time); }

  void note(const Sighting& sighting, const Return& answer) {
    const auto job = jobs_.find(sighting.jid);
    if (job == jobs_.end()) return;
    std::vector<Outstanding>& minions = job->second->outstanding;
    auto at = std::ranges::lower_bound(minions, answer.minion, {}, &Outstanding::minion);
    if (at == minions.end() || at->minion != answer.minion) {
      if (job->second->expected_known) return;
      at = minions.insert(at, {.minion = answer.minion});
    }
    if (answer.time > at->last_seen.value_or(-1)) {
      at->last_seen = answer.time;
      at->pid = sighting.pid;
    }
  }

  std::map<std::string, ActiveJob*> jobs_;
  // When the latest probe that a minion answered was sent: of all its jobs, and of one.
  std::map<std::string, Time> listed_all_;
  std::map<std::pair<std::string, std::string>, Time> asked_;
};

}  // namespace

bool active(Cache& cache, const JobFilter& filter,
            const std::function<void(const ActiveJob&)>& each) {
  Storage& storage = cache.core().storage;
  JobFilter unfinished = filter;
  unfinished.incomplete = true;
  std::vector<ActiveJob> jobs;
  bool partial = for_each_job(storage, unfinished, {}, [&](JobRecord& record) {
    // With no list to go by, only a job that nobody answered is sure to lack returns.
    if (record.expected.empty() && !record.returns.empty()) return;
    if (record.complete()) return;  // It is merely damaged.
    ActiveJob& job = jobs.emplace_back();
    job.expected_known = !record.expected.empty();
    job.returned = std::ssize(record.returns);
    for (std::string& minion : record.missing()) job.outstanding.push_back({std::move(minion)});
    job.job = std::move(record.job);
  });
  if (jobs.empty()) return partial;

  ProbeAnswers answers(jobs);
  const JobFilter probes{.functions = {std::string(kFindJob), std::string(kListRunning)},
                         .since = jobs.back().job.started - kClockSkew,
                         .all = true};
  partial |= for_each_job(storage, probes, {}, [&](JobRecord& probe) { answers.add(probe); });
  for (ActiveJob& job : jobs) {
    for (Outstanding& minion : job.outstanding) answers.set_state(job.job, minion);
    each(job);
  }
  return partial;
}

}  // namespace jobcache
