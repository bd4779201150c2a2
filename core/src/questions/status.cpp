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
                                     &Status::changed,  &Status::pending,     &Status::ignored};

bool has_name(const Names& sorted, const std::string& name) {
  return std::ranges::binary_search(sorted, name);
}

// Those of `expect` that fall to each run: the ones that it heard from, and the ones that no run
// knows of.
std::vector<Names> shares_of(const std::vector<RunTree>& runs, Names expect) {
  std::vector<Names> shares(runs.size());
  if (expect.empty()) return shares;
  sort_distinct(expect);
  std::set<std::string_view> claimed;
  for (size_t i = 0; i < runs.size(); ++i) {
    for_each_in(runs[i], [&](const RunTree& job) {
      claimed.insert(job.record.expected.begin(), job.record.expected.end());
      for (const Return& answer : job.record.returns) claimed.insert(answer.minion);
    });
    for (const Return& answer : runs[i].record.returns) {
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
    if (answer != nullptr && answer->states.changed > 0) status.changed.push_back(minion);
    if (answer != nullptr && answer->states.pending > 0) status.pending.push_back(minion);
  });
}

// A minion has succeeded in a run only if it has in each of its jobs.
void add_up_jobs(Status& run) {
  if (run.jobs.empty()) return;
  for (const auto list : kLists) {
    Names& all = run.*list;
    for (const Status& job : run.jobs)
      all.insert(all.end(), (job.*list).begin(), (job.*list).end());
    sort_distinct(all);
  }
  std::erase_if(run.succeeded, [&](const std::string& minion) {
    return has_name(run.failed, minion) || has_name(run.missing, minion);
  });
  for (const Status& job : run.jobs) {
    // A step that is not in the store leaves its run incomplete, not unknown.
    run.verdict = std::max(run.verdict, job.known ? job.verdict : Verdict::kIncomplete);
    run.partial |= job.partial;
    run.damaged |= job.damaged;
    run.awaited |= job.awaited && run.run == Status::Run::kBatch;
  }
}

Status status_of(const RunTree& run, const Names& also_expected, const StatusQuery& query) {
  const JobRecord& record = run.record;
  Status status{.job = record.job,
                .known = record.known,
                .reused = record.reused,
                .nocache = record.nocache,
                .partial = record.partial,
                .damaged = record.damaged,
                .run = run.kind,
                .inferred = run.inferred,
                .step = run.step,
                .doubts = record.doubts};
  const VerdictTerms terms{also_expected, query.ignore, query.fail_on_changes, !run.jobs.empty()};
  status.expected_known =
      record.known && (!record.expected.empty() || !also_expected.empty() || terms.has_jobs);
  sort_minions(record, terms, status);

  // A batch is never sent to those who missed its ping.
  status.awaited = run.going_on || std::ranges::any_of(status.missing, [&](const auto& minion) {
                     return status.run != Status::Run::kBatch || has_name(record.listed, minion) ||
                            has_name(also_expected, minion);
                   });
  status.drifted = query.fail_on_changes && !(status.changed.empty() && status.pending.empty());
  status.verdict = verdict_of(record, terms);
  for (const RunTree& job : run.jobs) status.jobs.push_back(status_of(job, {}, query));
  add_up_jobs(status);
  return status;
}

}  // namespace

std::vector<RunTree> read_runs(RunReader& reader, const Core& core, const StatusQuery& query) {
  for (const std::string& minion : query.expect) {
    check_id(minion, "expected minion", core.options.limits);
  }
  return reader.read(query.jids, query.run);
}

std::vector<Status> statuses_of(const std::vector<RunTree>& runs, const StatusQuery& query) {
  const std::vector<Names> shares = shares_of(runs, query.expect);
  std::vector<Status> statuses;
  for (size_t i = 0; i < runs.size(); ++i) statuses.push_back(status_of(runs[i], shares[i], query));
  return statuses;
}

std::vector<Status> status(Cache& cache, const StatusQuery& query) {
  RunReader reader(cache.core());
  return statuses_of(read_runs(reader, cache.core(), query), query);
}

std::vector<std::string> notes_on(const Status& status) {
  if (status.verdict == Verdict::kUnknown) return {unknown_job(status.job.jid).what()};
  std::vector<std::string> notes = status.doubts;
  if (status.inferred) {
    notes.emplace_back(status.jobs.empty() ? "inferred from its function and its time"
                                           : "inferred from the test.ping that opened the batch");
  }
  if (status.damaged) {
    notes.emplace_back(
        "the store has a damaged or lost record that may be this job's, so the outcome is not "
        "known; see `jobcache verify`");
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
