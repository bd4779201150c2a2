#include "storage/records.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "salt/kills.hpp"
#include "salt/state_report.hpp"
#include "storage/job_walker.hpp"
#include "storage/opening_ping.hpp"

namespace jobcache {
namespace {

constexpr size_t kMostReturnsSearchedForKills = 20'000;
constexpr size_t kMostSearchedOfMinion = 1000;

Facts read_payloads(Storage& storage, const std::string& jid, Kind kind,
                    std::span<const std::string> keys = {}) {
  return storage.read({Space::kJobs, {&jid, 1}, kinds(kind), kinds(kind), keys});
}

// Format 1 kept no schedule's name, and took a schedule with a returner for foreign.
void complete_schedule(Storage& storage, JobRecord& record) {
  for (const Fact& load : read_payloads(storage, record.job.jid, Kind::kLoad).facts) {
    const std::string payload = payload_of(load);
    Job job = job_of(load_fact(load.job, Value::trusted(payload), source_of(load.rank),
                               {load.time, load.master}));
    if (job.origin != Origin::kScheduled) return;
    job.started = record.job.started;
    record.job = std::move(job);
    if (record.expected.empty()) record.expected = record.job.targets;
  }
}

// Salt tells a returner of a runner's arguments only inside its return.
void complete_runner(Storage& storage, JobRecord& record) {
  if (record.returns.empty()) return;
  Return& answer = record.returns.front();
  if (!record.job.arguments.empty() && answer.kind != RunKind::kUnknown) return;
  record.partial |= with_payloads(storage, {&answer, 1}, [&](Return& whole) {
    const Value arguments = Value::trusted(whole.payload)["return"]["fun_args"];
    record.job.arguments_cut = arguments.bytes().size() > kLargestSummarisedArguments;
    if (arguments.size() > 0 && !record.job.arguments_cut) record.job.arguments = arguments.bytes();
    std::string().swap(whole.payload);
    answer = std::move(whole);
  });
}

// Format 1 did not mark a killed job, so the newest returns of those who are missing are searched.
void find_kills(Storage& storage, JobRecord& record) {
  const std::vector<std::string> missing = record.missing();
  if (missing.empty() || record.nocache) return;
  const size_t limit =
      std::clamp<size_t>(kMostReturnsSearchedForKills / missing.size(), 1, kMostSearchedOfMinion);
  for (const Fact& fact : storage.history({.keys = missing, .limit = limit}).facts) {
    if (fact.time < record.job.started) continue;
    const Return answer = return_of(fact);
    if (std::ranges::none_of(answer.functions, kills_jobs)) continue;
    with_payloads(storage, {&answer, 1}, [&](const Return& whole) {
      for (const std::string& jid : jobs_killed(Envelope(Value::trusted(whole.payload)))) {
        if (jid == record.job.jid) record.killed.push_back(whole.minion);
      }
    });
  }
  sort_distinct(record.killed);
}

// For a batch whose roster was stored while its ping could not be read.
void expect_those_pinged(Storage& storage, JobRecord& batch) {
  if (const auto ping = opening_ping(storage, batch.job, batch.updated)) {
    std::ranges::set_difference(ping->expected, batch.excused, std::back_inserter(batch.expected));
    sort_distinct(batch.expected);
  } else if (!batch.batch_listed) {
    batch.doubts.emplace_back(
        "Salt trimmed the list of this batch's minions, and its ping is gone");
  }
}

// A soft kill did nothing if the state that it named had run already.
void check_soft_kills(Storage& storage, JobRecord& record) {
  std::map<std::string, std::set<std::string>> ids;  // By minion.
  for (const Kill& kill : record.soft_kills) ids[kill.minion].insert(kill.state_id);
  std::erase_if(ids, [](const auto& entry) { return entry.second.contains(""); });
  std::vector<Return> returns;
  for (const auto& entry : ids) returns.push_back(*record.return_from(entry.first));
  record.partial |= with_payloads(storage, returns, [&](const Return& whole) {
    std::set<std::string>& unseen = ids[whole.minion];
    for (const StateReport& state : ResultParts(whole.payload).states) unseen.erase(state.id());
    if (!unseen.empty()) return;
    std::erase(record.killed, whole.minion);
    std::ranges::lower_bound(record.returns, whole.minion, {}, &Return::minion)->succeeded = true;
  });
}

// Of a job that `read` may not hold. Its list of the damaged must be sorted.
JobRecord record_in(const Facts& read, const std::string& jid) {
  const auto own = facts_of(read.facts, {Space::kJobs, {0, jid}});
  JobRecord record = own.empty() ? JobRecord{.job = {.jid = jid}, .partial = read.partial}
                                 : std::move(assemble(own, read.partial).front());
  record.damaged |= std::ranges::binary_search(read.damaged, jid);
  return record;
}

}  // namespace

std::vector<JobRecord> read_loads(Storage& storage, std::span<const std::string> jids) {
  Facts read = storage.read(
      {.jobs = jids, .kinds = kinds(Kind::kLoad, Kind::kNocache, Kind::kKill, Kind::kQueued)});
  sort_distinct(read.damaged);
  std::vector<JobRecord> records;
  for (const std::string& jid : jids) records.push_back(record_in(read, jid));
  return records;
}

bool judge_again(Storage& storage, std::span<Return> returns,
                 const std::function<bool(const Return&)>& wanted) {
  std::map<std::string, std::vector<Return>> old;  // By jid.
  for (const Return& answer : returns) {
    if (needs_judging(answer) && (!wanted || wanted(answer))) old[answer.jid].push_back(answer);
  }
  bool partial = false;
  for (const auto& job : old) {
    partial |= with_payloads(storage, job.second, [&](Return& whole) {
      Return& answer = *std::ranges::lower_bound(returns, whole.minion, {}, &Return::minion);
      if (whole.functions.empty()) whole.functions = answer.functions;
      std::string().swap(whole.payload);
      answer = std::move(whole);
    });
  }
  return partial;
}

void complete(Storage& storage, JobRecord& record) {
  // A load goes with every return, so one that is not there has been lost.
  record.damaged |= !record.has_load && !record.returns.empty() && !record.partial;
  const Origin origin = record.job.origin;
  if (origin == Origin::kRunner) return complete_runner(storage, record);
  if (!record.soft_kills.empty()) check_soft_kills(storage, record);
  if (record.batch && !record.partial) expect_those_pinged(storage, record);
  if (!record.from_format_1) return;
  if (!record.partial && !record.stored_tally) find_kills(storage, record);
  if (origin == Origin::kScheduled || origin == Origin::kForeign)
    complete_schedule(storage, record);
  // Only salt-ssh publishes without a list of minions.
  if (origin == Origin::kPublished && record.listed.empty()) {
    record.partial |= judge_again(storage, record.returns);
    // Its summaries may call a failure a success, so a payload that cannot be read leaves doubt.
    record.damaged |= !record.partial && std::ranges::any_of(record.returns, [](const auto& each) {
      return each.succeeded && needs_judging(each);
    });
  }
}

JobRecord record_for_verdict(Storage& storage, const Facts& read, const std::string& jid) {
  JobRecord record = record_in(read, jid);
  if (!record.known) return record;
  complete(storage, record);
  record.partial |= judge_again(storage, record.returns,
                                [](const Return& answer) { return answer.states.changed > 0; });
  return record;
}

JobRecord outline_of(const JobRecord& record) {
  return {.job = record.job,
          .has_load = record.has_load,
          .known = record.known,
          .nocache = record.nocache,
          .reused = record.reused,
          .partial = record.partial,
          .damaged = record.damaged,
          .conflicting = record.conflicting,
          .doubts = record.doubts,
          .belongs_to = record.belongs_to,
          .stored_tally = record.tally()};
}

std::vector<JobRecord> read_for_verdict(Storage& storage, std::span<const std::string> jids) {
  Facts read = storage.read({.jobs = jids});
  sort_distinct(read.damaged);
  std::vector<JobRecord> records;
  records.reserve(jids.size());
  for (const std::string& jid : jids) records.push_back(record_for_verdict(storage, read, jid));
  return records;
}

}  // namespace jobcache
