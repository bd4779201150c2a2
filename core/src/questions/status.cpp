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

bool has_returned(const JobRecord& record, const std::string& minion) {
  return std::ranges::binary_search(record.returns, minion, {}, &Return::minion);
}

// Those of `expect` that fall to each job: the ones that it heard from, and the ones that no job
// knows of.
std::vector<Names> shares_of(const std::vector<JobRecord>& records, Names expect) {
  sort_distinct(expect);
  std::vector<Names> shares(records.size());
  for (const std::string& minion : expect) {
    const bool claimed = std::ranges::any_of(records, [&](const JobRecord& record) {
      return std::ranges::binary_search(record.expected, minion) || has_returned(record, minion);
    });
    for (size_t i = 0; i < records.size(); ++i) {
      if (!claimed || has_returned(records[i], minion)) shares[i].push_back(minion);
    }
  }
  return shares;
}

void set_aside_ignored(Status& status, const Names& globs) {
  if (globs.empty()) return;
  std::set<std::string> ignored;
  for (Names* list : {&status.expected, &status.succeeded, &status.failed, &status.missing,
                      &status.conflicting}) {
    std::erase_if(*list, [&](const std::string& minion) {
      if (!any_matches(globs, minion)) return false;
      ignored.insert(minion);
      return true;
    });
  }
  status.ignored.assign(ignored.begin(), ignored.end());
}

Status status_of(const JobRecord& record, const Names& also_expected, const Names& ignore) {
  Status status{.job = record.job,
                .known = record.known,
                .reused = record.reused,
                .nocache = record.nocache,
                .partial = record.partial,
                .conflicting = record.conflicting};
  if (record.known) {
    std::ranges::set_union(record.expected, also_expected, std::back_inserter(status.expected));
  }
  status.expected_known = !status.expected.empty();
  for (const Return& answer : record.returns) {
    (answer.succeeded ? status.succeeded : status.failed).push_back(answer.minion);
  }
  auto answer = record.returns.begin();
  for (const std::string& minion : status.expected) {
    while (answer != record.returns.end() && answer->minion < minion) ++answer;
    if (answer == record.returns.end() || answer->minion != minion) {
      status.missing.push_back(minion);
    }
  }
  set_aside_ignored(status, ignore);
  status.verdict = verdict_of({.partial = status.partial,
                               .known = status.known,
                               .expected_known = status.expected_known,
                               .nocache = status.nocache,
                               .any_missing = !status.missing.empty(),
                               .any_failed = !status.failed.empty(),
                               .conflict = status.reused || !status.conflicting.empty()});
  return status;
}

}  // namespace

std::vector<JobRecord> read_records(Core& core, const StatusQuery& query) {
  if (query.jids.empty()) throw Error(Error::kInvalid, "give at least one jid");
  Names jids;
  std::set<std::string_view> seen;
  for (const std::string& jid : query.jids) {
    check_id(jid, "jid", core.options.limits);
    if (seen.insert(jid).second) jids.push_back(jid);
  }
  for (const std::string& minion : query.expect) {
    check_id(minion, "expected minion", core.options.limits);
  }

  const Facts read = core.storage.read({.jobs = jids});
  std::vector<JobRecord> found = assemble(read.facts, read.partial);
  Names found_jids;
  for (const JobRecord& record : found) found_jids.push_back(record.job.jid);

  std::vector<JobRecord> records;
  for (const std::string& jid : jids) {
    const auto at = std::ranges::lower_bound(found_jids, jid);
    if (at != found_jids.end() && *at == jid) {
      records.push_back(std::move(found[at - found_jids.begin()]));
    } else {
      records.push_back({.job = {.jid = jid}, .partial = read.partial});
    }
  }
  return records;
}

std::vector<Status> statuses_of(const std::vector<JobRecord>& records, const StatusQuery& query) {
  const std::vector<Names> shares = shares_of(records, query.expect);
  std::vector<Status> statuses;
  for (size_t i = 0; i < records.size(); ++i) {
    statuses.push_back(status_of(records[i], shares[i], query.ignore));
  }
  return statuses;
}

std::vector<Status> status(Cache& cache, const StatusQuery& query) {
  return statuses_of(read_records(cache.core(), query), query);
}

Verdict verdict_of(const Evidence& evidence) {
  if (evidence.partial) return Verdict::kUnreachable;
  if (!evidence.known) return Verdict::kUnknown;
  if (evidence.any_missing || evidence.nocache || !evidence.expected_known) {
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
  std::vector<std::string> notes;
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
