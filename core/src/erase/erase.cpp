#include <algorithm>
#include <jobcache/erase.hpp>

#include "base/text.hpp"
#include "core.hpp"
#include "erase/traces.hpp"
#include "expiry/base_expiry.hpp"
#include "facts/event_intake.hpp"
#include "facts/intake.hpp"
#include "fleet/follower.hpp"
#include "mirrors/erasing.hpp"
#include "mirrors/minion_messages.hpp"
#include "slices/slices.hpp"

namespace jobcache {
namespace {

// A store erases only whole groups, which hold other jobs' events too. So each of these events is
// replaced by an empty one, which also keeps a peer's late copy out.
int64_t erase_events(Store& store, const JobTraces& traces, bool dry_run) {
  int64_t count = 0;
  for (ScanQuery query{.space = Space::kEvents};;) {
    const std::vector<Position> groups = store.scan(query);
    if (groups.empty()) return count;
    query.after = groups.back();
    for (const Position& group : groups) {
      if (minute_of(group.job) < traces.since()) continue;
      std::vector<Fact> blanks;
      for (const Fact& event : store.read(
               {Space::kEvents, {&group.job, 1}, kinds(Kind::kEvent), kinds(Kind::kEvent)})) {
        if (traces.concerns(event)) blanks.push_back(erased_event(event));
      }
      count += std::ssize(blanks);
      if (!dry_run && !blanks.empty()) store.put(blanks);
    }
  }
}

// Returns the number of events. They go first, since only the jobs tell which some of them are.
int64_t erase_in(Store& store, const JobTraces& traces, bool dry_run) {
  const int64_t events = erase_events(store, traces, dry_run);
  if (dry_run) return events;
  std::vector<Erasure> erasures;
  for (const std::string& jid : traces.jobs()) erasures.push_back({Space::kJobs, jid, INT64_MAX});
  store.erase(erasures);
  return events;
}

JobTraces traces_of(Storage& storage, const std::vector<std::string>& jids, ErasureReport& report) {
  JobTraces traces(jids);
  for (const std::string& jid : jids) {
    try {
      const std::optional<JobRecord> record = read_job(storage, jid);
      (record ? report.jobs : report.unknown).push_back(jid);
      if (record) traces.search(storage, *record);
      if (&jid == &jids.back()) traces.search_probes(storage);
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable) throw;  // The spool can be cleared all the same.
    }
  }
  for (const std::string& jid : traces.jobs()) {
    if (std::ranges::count(jids, jid) == 0) report.related.push_back(jid);
  }
  return traces;
}

}  // namespace

ErasureReport erase_jobs(Cache& cache, const std::vector<std::string>& jids, bool dry_run) {
  Core& core = cache.core();
  for (const std::string& jid : jids) check_id(jid, "jid", core.options.limits);
  ErasureReport report;
  const JobTraces traces = traces_of(core.storage, jids, report);

  ErasedCopies copies = erase_copies(
      core, [&](const Fact& fact) { return traces.concerns(fact); },
      [&](Store& store) { erase_in(store, traces, dry_run); }, dry_run);
  report.spooled = copies.spooled;
  report.mirrors = std::move(copies.mirrors);
  report.unreached = std::move(copies.unreached);
  report.partial = copies.failed;
  try {
    // What the jobs say of each minion is noted first, or a failure would go with them.
    if (!dry_run) follow_to_the_end(core);
    core.storage.with_store(
        [&](Store& store) { report.events = erase_in(store, traces, dry_run); });
    if (!dry_run) {
      erase_words(core, std::vector(traces.jobs().begin(), traces.jobs().end()));
      erase_from_changes(core, traces.jobs());
      keep_slices(core, INT64_MAX);
      if (!scrub_bases(core)) {
        report.partial = true;
        report.unreached.emplace_back(
            "the text that highstates share: the store is damaged; run `jobcache verify --repair`");
      }
      core.storage.with_store([](Store& store) {
        while (store.tidy()) continue;
      });
    }
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    report.partial = true;
    report.unreached.push_back(concat("the store: ", error.what()));
  }
  if (core.options.spool_dir.empty()) {
    report.unreached.emplace_back(
        "the master's spool and mirrors: only a URL was given; run this with its configuration");
  }
  report.unreached.insert(
      report.unreached.end(),
      {"the spools and mirrors of other masters: run this on each",
       "room that the backend has yet to reuse, and its own logs and replicas",
       "backups, exports, reports, and the files of `verify --repair`",
       "copies in other jobs, such as an orchestration: `jobcache jobs --all --grep` finds them"});
  return report;
}

}  // namespace jobcache
