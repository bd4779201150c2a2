#include "questions/rollout.hpp"

#include <algorithm>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/intake.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"
#include "salt/run_kind.hpp"
#include "salt/state_report.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

using Run = Status::Run;

constexpr Duration kLongestRollout =
    kDay;  // How far from a job the rest of its rollout is looked for.

bool orchestrates(const Job& job) {
  return job.origin == Origin::kRunner && std::ranges::any_of(job.functions, is_orchestration);
}

JobRecord record_for_verdict(Storage& storage, const std::string& jid) {
  return std::move(read_for_verdict(storage, {&jid, 1}).front());
}

Rollout batch_or_job(Storage& storage, JobRecord record, std::span<const Launch> launches) {
  if (record.batch) return lone(std::move(record));
  const auto own = std::ranges::find(
      launches, record.job.jid, [](const Launch& each) -> auto& { return each.job.jid; });
  const auto batch = own == launches.end() ? std::nullopt : infer_batch(storage, launches, *own);
  return batch ? tree_of(storage, *batch) : Rollout{std::move(record)};
}

// Follows the steps of an orchestration, and of those within it. No job is taken twice.
class StepFinder {
 public:
  explicit StepFinder(Storage& storage) : storage_(storage) {}

  Rollout follow(JobRecord record) {
    taken_.insert(record.job.jid);
    Rollout rollout = lone(std::move(record));
    if (rollout.kind != Run::kOrchestration || rollout.record.returns.empty()) return rollout;
    bool read = false;
    with_payloads(storage_, rollout.record.returns, [&](const Return& answer) {
      read = answer.withheld == Withheld::kNo;
      add_steps(rollout, answer);
    });
    if (!read)
      rollout.record.doubts.emplace_back("its return is not kept, so its steps are not known");
    std::ranges::stable_sort(rollout.jobs, {},
                             [](const Rollout& job) { return job.record.job.started; });
    return rollout;
  }

  bool has_met(const std::string& jid) const { return taken_.contains(jid); }

 private:
  void add_steps(Rollout& rollout, const Return& answer) {
    std::vector<StateReport> steps = ResultParts(answer.payload).states;
    std::ranges::stable_sort(steps, {}, [](const StateReport& step) {
      return step.fields["__run_num__"].integer_or(0);
    });
    std::vector<StateReport> nameless;
    for (const StateReport& step : steps) {
      const std::string jid(step.fields["__jid__"].text());
      if (jid.empty() || jid.size() > JOBCACHE_MAX_NAME) {
        if (launches_jobs(step)) nameless.push_back(step);
      } else if (!has_met(jid)) {
        rollout.jobs.push_back(follow(record_for_verdict(storage_, jid)));
        rollout.jobs.back().step = step.id();
      }
    }
    if (nameless.empty()) return;

    // Salt names no job for a step with `batch`, nor for one that nobody answered. Each such step
    // takes the first job that could be its own; any other that could be counts too.
    const std::vector<Launch> launches =
        launches_between(storage_, rollout.record.job.started, answer.time);
    for (const StateReport& step : nameless) {
      if (take_job_of(step, rollout, launches) || step.result == StateResult::kFailed) continue;
      rollout.record.doubts.push_back(concat("no job is known of the step ", in_quotes(step.id())));
    }
    for (const StateReport& step : nameless) {
      while (take_job_of(step, rollout, launches)) continue;
    }
  }

  static bool launches_jobs(const StateReport& step) {
    const std::string function = step.function();
    const bool skipped = step.fields["__state_ran__"].boolean() == false ||
                         step.fields["skip_watch"].boolean() == true ||
                         (step.result == StateResult::kPending && function != "salt.state");
    return !skipped && (function == "salt.state" || function == "salt.function" ||
                        function == "salt.parallel_runners");
  }

  static bool could_launch(const StateReport& step, const Job& job) {
    const std::string function = step.function();
    if (function == "salt.parallel_runners") return job.origin == Origin::kRunner;
    if (function == "salt.state") return std::ranges::any_of(job.functions, runs_states);
    return job.functions == std::vector{step.name()};
  }

  bool take_job_of(const StateReport& step, Rollout& rollout, std::span<const Launch> launches) {
    for (const Launch& launch : launches) {
      const std::string& jid = launch.job.jid;
      if (has_met(jid) || !could_launch(step, launch.job) || !tried_.insert(jid).second) continue;
      JobRecord record = record_for_verdict(storage_, jid);
      const bool unanswered = record.returns.empty();
      const bool is_runner = launch.job.origin == Origin::kRunner;
      Rollout job = is_runner ? follow(std::move(record))
                              : batch_or_job(storage_, std::move(record), launches);
      if (job.kind != Run::kBatch && !unanswered && !is_runner) continue;
      for_each_in(job, [this](const Rollout& each) { taken_.insert(each.record.job.jid); });
      job.step = step.id();
      job.inferred = true;
      rollout.jobs.push_back(std::move(job));
      return true;
    }
    return false;
  }

  Storage& storage_;
  std::set<std::string> taken_;
  std::set<std::string> tried_;
};

// Salt hands a nested orchestration the jid of the outermost.
bool may_be_step_of(const Job& job, const Job& orchestration) {
  if (!orchestrates(job)) return true;
  for (const Value argument : Value::trusted(job.arguments).items()) {
    if (argument["orchestration_jid"].text() == orchestration.jid) return true;
  }
  return false;
}

bool ping_may_have_expired(const Core& core, const Job& slice) {
  const std::string ping = "test.ping";
  return std::ranges::any_of(core.options.rules, [&](const Rule& rule) {
    return rule.keep.value_or(kForever) != kForever && core.now() - slice.started > *rule.keep &&
           selects(rule, {&ping, 1}, slice.user, Origin::kPublished);
  });
}

}  // namespace

Rollout lone(JobRecord record) {
  const Run kind = orchestrates(record.job) ? Run::kOrchestration
                   : record.batch           ? Run::kBatch
                                            : Run::kJob;
  return {std::move(record), kind};
}

Rollout tree_of(Storage& storage, const InferredBatch& batch) {
  Rollout rollout{.record = {.known = true}, .kind = Run::kBatch, .inferred = true};
  std::vector<std::string> reached;
  for (JobRecord& slice : read_for_verdict(storage, batch.slices)) {
    reached.insert(reached.end(), slice.expected.begin(), slice.expected.end());
    rollout.jobs.push_back({std::move(slice)});
  }
  sort_distinct(reached);
  const JobRecord& ping = batch.ping;
  std::vector<std::string> meant = ping.expected;
  for (const Return& answer : ping.returns) meant.push_back(answer.minion);
  sort_distinct(meant);
  std::ranges::set_difference(meant, reached, std::back_inserter(rollout.record.expected));
  rollout.going_on = std::ranges::any_of(rollout.record.expected, [&](const std::string& minion) {
    return ping.return_from(minion) != nullptr;
  });

  Job& job = rollout.record.job = ping.job;
  job.functions = rollout.jobs.front().record.job.functions;
  job.arguments = rollout.jobs.front().record.job.arguments;
  rollout.record.damaged = ping.damaged;
  rollout.record.partial = ping.partial;
  if (batch.ambiguous) {
    rollout.record.doubts.emplace_back(
        "this batch cannot be told apart from another that its user ran at the same time");
  }
  return rollout;
}

std::vector<Rollout> RolloutReader::read(const std::vector<std::string>& jids, bool whole) {
  if (jids.empty()) throw Error(Error::kInvalid, "give at least one jid");
  std::vector<std::string> distinct;
  std::set<std::string> seen;
  for (const std::string& jid : jids) {
    check_id(jid, "jid", core_.options.limits);
    if (seen.insert(jid).second) distinct.push_back(jid);
  }
  seen.clear();
  std::vector<Rollout> rollouts;
  for (JobRecord& record : read_for_verdict(core_.storage, distinct)) {
    if (seen.contains(record.job.jid)) continue;
    const bool alone = !whole || !record.has_load || record.partial;
    rollouts.push_back(alone ? lone(std::move(record)) : rollout_of(std::move(record)));
    if (!alone)
      for_each_in(rollouts.back(), [&](const Rollout& in) { seen.insert(in.record.job.jid); });
  }
  return rollouts;
}

Rollout RolloutReader::rollout_of(JobRecord record) {
  Storage& storage = core_.storage;
  const Job job = record.job;
  if (job.origin == Origin::kScheduled || job.origin == Origin::kSaltCall)
    return {std::move(record)};
  const Time recent = job.started - kClockSkew;
  if (!earlier_.contains(job.jid)) {
    earlier_[job.jid] = launches_between(storage, job.started - kLongestRollout, recent - 1);
  }
  std::vector<Launch> launches = earlier_[job.jid];
  std::ranges::move(launches_between(storage, recent, job.started + kLongestRollout),
                    std::back_inserter(launches));

  std::string unfinished;
  for (const Launch& launch : launches) {  // The outermost comes first.
    if (launch.job.started > job.started || launch.job.jid == job.jid) break;
    if (!orchestrates(launch.job)) continue;
    const std::optional<JobRecord> outer = read_job(storage, launch.job.jid);
    if (outer && outer->returns.empty()) {
      if (may_be_step_of(job, launch.job)) unfinished = launch.job.jid;
    } else if (outer && outer->updated >= recent) {
      StepFinder steps(storage);
      Rollout rollout = steps.follow(record_for_verdict(storage, launch.job.jid));
      if (!steps.has_met(job.jid)) continue;
      if (unfinished.empty() || !may_be_step_of(launch.job, {.jid = unfinished})) return rollout;
    }
  }

  Rollout rollout = orchestrates(job) ? StepFinder(storage).follow(std::move(record))
                                      : batch_or_job(storage, std::move(record), launches);
  if (!unfinished.empty()) {
    rollout.going_on = true;
    rollout.record.doubts.push_back(concat("it may be a step of the orchestration ",
                                           in_quotes(unfinished), ", which has not ended"));
  }
  if (rollout.kind == Run::kJob && may_be_slice(job) && ping_may_have_expired(core_, job)) {
    rollout.record.doubts.emplace_back(
        "it may be a slice of a batch whose opening test.ping has expired");
  }
  return rollout;
}

void for_each_in(const Rollout& rollout, const std::function<void(const Rollout&)>& each) {
  each(rollout);
  for (const Rollout& job : rollout.jobs) for_each_in(job, each);
}

}  // namespace jobcache
