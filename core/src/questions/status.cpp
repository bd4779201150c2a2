#include "questions/status.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/intake.hpp"
#include "questions/filter.hpp"

namespace jobcache {
namespace {

using Names = std::vector<std::string>;

constexpr Names Status::*kLists[] = {&Status::expected, &Status::succeeded,   &Status::failed,
                                     &Status::missing,  &Status::conflicting, &Status::killed,
                                     &Status::changed,  &Status::pending,     &Status::ignored,
                                     &Status::dry,      &Status::unsure};

bool has_name(const Names& sorted, const std::string& name) {
  return std::ranges::binary_search(sorted, name);
}

// Those of `expect` that fall to each rollout: the ones that it heard from, and those that none
// knows of.
std::vector<Names> shares_of(const std::vector<Rollout>& rollouts, Names expect) {
  std::vector<Names> shares(rollouts.size());
  if (expect.empty()) return shares;
  sort_distinct(expect);
  std::set<std::string_view> claimed;
  for (size_t i = 0; i < rollouts.size(); ++i) {
    for_each_in(rollouts[i], [&](const Rollout& job) {
      claimed.insert(job.record.expected.begin(), job.record.expected.end());
      for (const Return& answer : job.record.returns) claimed.insert(answer.minion);
    });
    for (const Return& answer : rollouts[i].record.returns) {
      if (has_name(expect, answer.minion)) shares[i].push_back(answer.minion);
    }
  }
  std::erase_if(expect, [&](const std::string& minion) { return claimed.contains(minion); });
  for (Names& share : shares) {
    share.insert(share.end(), expect.begin(), expect.end());
    sort_distinct(share);
  }
  return shares;
}

void sort_minions(const JobRecord& record, const VerdictTerms& terms, Status& status) {
  for_each_minion(record, terms, [&](const std::string& minion, Standing is, const Return* answer) {
    if (is == Standing::kIgnored) return status.ignored.push_back(minion);
    if (has_name(record.expected, minion) ||
        std::ranges::binary_search(terms.also_expected, minion)) {
      status.expected.push_back(minion);
    }
    (is == Standing::kSucceeded ? status.succeeded
     : is == Standing::kMissing ? status.missing
                                : status.failed)
        .push_back(minion);
    if (is == Standing::kKilled) status.killed.push_back(minion);
    if (has_name(record.conflicting, minion)) status.conflicting.push_back(minion);
    if (has_name(record.trimmed, minion) || has_name(record.perhaps_queued, minion)) {
      status.unsure.push_back(minion);
    }
    if (answer == nullptr || is == Standing::kMissing) return;
    if (answer->states.changed > 0) status.changed.push_back(minion);
    if (answer->states.pending > 0) status.pending.push_back(minion);
    if (answer->kind == RunKind::kDry) status.dry.push_back(minion);
    status.arrivals.push_back({answer->time, is == Standing::kSucceeded});
  });
}

// "'a'", or "'a' and 2 more".
std::string some_of(const Names& names) {
  return in_quotes(names[0]) + (names.size() > 1 ? concat(" and ", names.size() - 1, " more") : "");
}

void add_remarks(const Rollout& rollout, const StatusQuery& query, Status& status) {
  const JobRecord& record = rollout.record;
  const auto remark = [&status](const auto&... parts) {
    status.remarks.push_back(concat(parts...));
  };
  if (rollout.inferred) {
    remark(rollout.jobs.empty() ? "inferred from its function and its time"
                                : "inferred from the test.ping that opened the batch");
  }
  if (rollout.kind == Status::Run::kOrchestration && !query.run) {
    remark("this is only the orchestration's own result; add --run to judge the jobs of its steps");
  }
  Names uncached;
  std::ranges::set_intersection(record.uncached, status.missing, std::back_inserter(uncached));
  if (!uncached.empty()) {
    remark("the master has no grains or pillar cached for ", some_of(uncached),
           ", so the target may match; fill its cache with saltutil.refresh_grains and "
           "saltutil.refresh_pillar, or delete the keys of minions that are gone");
  }
  Names queued;
  Names stopped;
  for (const Return& answer : record.returns) {
    if (!answer.queued_as.empty()) queued.push_back(answer.minion);
    if (answer.retcode == 0 && has_name(status.killed, answer.minion))
      stopped.push_back(answer.minion);
  }
  if (!queued.empty()) {
    remark("inferred: ", some_of(queued), " queued this run, and returned it under another jid, ",
           record.return_from(queued[0])->queued_as);
  }
  if (!record.belongs_to.empty())
    remark("inferred to be the queued run of job ", record.belongs_to);
  status.inferred |= !queued.empty() || !record.belongs_to.empty();
  if (record.asked.queues && status.missing.size() > status.unsure.size()) {
    remark("with queue=True a missing minion may still be waiting for its turn");
  }
  if (!stopped.empty()) {
    remark("state.soft_kill came before the run of ", some_of(stopped), " had ended");
  }
}

// A minion has succeeded in a rollout only if it has in each of its jobs.
void add_up_jobs(Status& rollout) {
  if (rollout.jobs.empty()) return;
  for (const auto list : kLists) {
    Names& all = rollout.*list;
    for (const Status& job : rollout.jobs)
      all.insert(all.end(), (job.*list).begin(), (job.*list).end());
    sort_distinct(all);
  }
  std::erase_if(rollout.succeeded, [&](const std::string& minion) {
    return has_name(rollout.failed, minion) || has_name(rollout.missing, minion);
  });
  for (const Status& job : rollout.jobs) {
    // A step that is not in the store leaves its rollout incomplete, not unknown.
    rollout.verdict = std::max(rollout.verdict, job.known ? job.verdict : Verdict::kIncomplete);
    rollout.arrivals.insert(rollout.arrivals.end(), job.arrivals.begin(), job.arrivals.end());
    rollout.drifted |= job.drifted;
    rollout.partial |= job.partial;
    rollout.damaged |= job.damaged;
    rollout.awaited |= job.awaited && rollout.run == Status::Run::kBatch;
  }
}

Status status_of(const Rollout& rollout, const Names& also_expected, const StatusQuery& query) {
  const JobRecord& record = rollout.record;
  Status status{.job = record.job,
                .known = record.known,
                .reused = record.reused,
                .nocache = record.nocache,
                .partial = record.partial,
                .damaged = record.damaged,
                .run = rollout.kind,
                .inferred = rollout.inferred,
                .step = rollout.step,
                .doubts = record.doubts};
  const VerdictTerms terms{also_expected, query.ignore, query.fail_on_changes,
                           !rollout.jobs.empty()};
  status.expected_known =
      record.known && (!record.expected.empty() || !also_expected.empty() || terms.has_jobs);
  sort_minions(record, terms, status);

  // A batch is never sent to those who missed its ping.
  const auto may_come = [&](const std::string& minion) {
    return !has_name(status.unsure, minion) &&
           (status.run != Status::Run::kBatch || has_name(record.listed, minion) ||
            has_name(also_expected, minion));
  };
  status.awaited =
      rollout.going_on || record.syndics_awaited || std::ranges::any_of(status.missing, may_come);
  status.drifted = query.fail_on_changes && !(status.changed.empty() && status.pending.empty());
  status.verdict = verdict_of(record, terms);
  for (const Rollout& job : rollout.jobs) status.jobs.push_back(status_of(job, {}, query));
  add_remarks(rollout, query, status);
  add_up_jobs(status);
  std::ranges::sort(status.arrivals, {}, &Arrival::time);
  return status;
}

}  // namespace

std::vector<Rollout> read_rollouts(RolloutReader& reader, const Core& core,
                                   const StatusQuery& query) {
  for (const std::string& minion : query.expect) {
    check_id(minion, "expected minion", core.options.limits);
  }
  std::vector<Rollout> rollouts = reader.read(query.jids, query.run);
  for (Rollout& rollout : rollouts) {
    if (!query.run || !core.options.grant) break;
    rollout.record.doubts.emplace_back(
        "its orchestration or batch may have jobs outside your grant");
  }
  return rollouts;
}

std::vector<Status> statuses_of(const std::vector<Rollout>& rollouts, const StatusQuery& query) {
  const std::vector<Names> shares = shares_of(rollouts, query.expect);
  std::vector<Status> statuses;
  for (size_t i = 0; i < rollouts.size(); ++i)
    statuses.push_back(status_of(rollouts[i], shares[i], query));
  return statuses;
}

std::vector<Status> status(Cache& cache, const StatusQuery& query) {
  RolloutReader reader(cache.core());
  return statuses_of(read_rollouts(reader, cache.core(), query), query);
}

std::vector<std::string> notes_of(const Status& status) {
  if (status.verdict == Verdict::kUnknown) return {unknown_job(status.job.jid).what()};
  std::vector<std::string> notes = status.doubts;
  notes.insert(notes.end(), status.remarks.begin(), status.remarks.end());
  if (status.damaged) {
    notes.emplace_back(
        "the store has a damaged or lost record that may be this job's, so the outcome is not "
        "known; run `jobcache verify`, and if that finds nothing, import a whole export");
  }
  if (status.drifted) notes.emplace_back("states changed or are pending, which counts as failure");
  if (status.partial) {
    notes.emplace_back("the store is unreachable, so this answer is partial");
  } else if (!status.expected_known) {
    notes.emplace_back("it is not known which minions should answer; name them with 'expect'");
  }
  if (status.unsettled) {
    notes.emplace_back("the timeout came before the job had settled, so more minions may come");
  }
  if (status.nocache) {
    notes.emplace_back("the job was published with nocache, so its returns are not kept");
  }
  if (status.reused) {
    notes.emplace_back("conflict: this jid was published again with another function or arguments");
  }
  if (!status.conflicting.empty()) {
    notes.emplace_back("conflict: a minion sent returns that differ; its earliest counts");
  }
  return notes;
}

}  // namespace jobcache
