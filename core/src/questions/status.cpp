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

void sort_minions(const JobRecord& record, Status& status) {
  status.failed = status.killed = record.killed;
  for (const Return& answer : record.returns) {
    (answer.succeeded ? status.succeeded : status.failed).push_back(answer.minion);
    if (answer.states.changed > 0) status.changed.push_back(answer.minion);
    if (answer.states.pending > 0) status.pending.push_back(answer.minion);
  }
  if (!status.killed.empty()) sort_distinct(status.failed);
  auto answer = record.returns.begin();
  for (const std::string& minion : status.expected) {
    while (answer != record.returns.end() && answer->minion < minion) ++answer;
    if (answer != record.returns.end() && answer->minion == minion) continue;
    if (!has_name(record.killed, minion)) status.missing.push_back(minion);
  }
}

void set_aside_ignored(Status& status, const Names& globs) {
  if (globs.empty()) return;
  Names ignored;
  for (const auto list : kLists) {
    std::erase_if(status.*list, [&](const std::string& minion) {
      if (!any_matches(globs, minion)) return false;
      ignored.push_back(minion);
      return true;
    });
  }
  sort_distinct(ignored);
  status.ignored = std::move(ignored);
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
                .conflicting = record.conflicting,
                .damaged = record.damaged,
                .run = run.kind,
                .inferred = run.inferred,
                .step = run.step,
                .doubts = run.doubts};
  if (record.known) {
    std::ranges::set_union(record.expected, also_expected, std::back_inserter(status.expected));
  }
  status.expected_known = !status.expected.empty() || !run.jobs.empty();
  sort_minions(record, status);
  set_aside_ignored(status, query.ignore);

  // A batch is never sent to those who missed its ping.
  status.awaited = run.going_on || std::ranges::any_of(status.missing, [&](const auto& minion) {
                     return status.run != Status::Run::kBatch || has_name(record.listed, minion) ||
                            has_name(also_expected, minion);
                   });
  status.drifted = query.fail_on_changes && !(status.changed.empty() && status.pending.empty());
  status.verdict = verdict_of({.partial = status.partial,
                               .known = status.known,
                               .expected_known = status.expected_known,
                               .nocache = status.nocache,
                               .in_doubt = status.damaged || !status.doubts.empty(),
                               .any_missing = !status.missing.empty(),
                               .any_failed = !status.failed.empty() || status.drifted,
                               .conflict = status.reused || !status.conflicting.empty()});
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

Verdict verdict_of(const Evidence& evidence) {
  if (evidence.partial) return Verdict::kUnreachable;
  if (!evidence.known) return Verdict::kUnknown;
  if (evidence.any_missing || evidence.nocache || evidence.in_doubt || !evidence.expected_known) {
    return Verdict::kIncomplete;
  }
  return evidence.any_failed || evidence.conflict ? Verdict::kFailed : Verdict::kSucceeded;
}

std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kSucceeded:
      return "succeeded";
    case Verdict::kFailed:
      return "failed";
    case Verdict::kIncomplete:
      return "incomplete";
    case Verdict::kUnknown:
      return "unknown";
    case Verdict::kUnreachable:
      break;
  }
  return "unreachable";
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
