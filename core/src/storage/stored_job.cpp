#include "storage/stored_job.hpp"

#include <algorithm>

#include "facts/event_intake.hpp"
#include "facts/seal.hpp"

namespace jobcache {

bool lacks_returns(const JobRecord& record) { return !record.nocache && !record.missing().empty(); }

bool all_succeeded(const JobRecord& record) {
  return !record.any_failed() && !lacks_returns(record);
}

StoredJob stored_job_of(const Place& place, std::span<const Fact> facts) {
  StoredJob stored{.place = place, .facts = std::ssize(facts)};
  const auto is_damaged = [](const Fact& fact) { return !intact(fact, false); };
  bool has_unknown = false;
  for (const Fact& fact : facts) {
    stored.newest = std::max(stored.newest, fact.time);
    stored.events += fact.kind == Kind::kEvent && !is_erased_event(fact);
    stored.told |= fact.kind == Kind::kTold && !is_import_mark(fact);
    stored.is_job |= place.space == Space::kJobs && makes_a_job(fact.kind);
    has_unknown |= !is_known(fact.kind) && fact.kind != Kind::kFutureDate &&
                   fact.kind != Kind::kTold && !is_damaged(fact);
  }

  std::vector<Fact> undamaged;
  if (std::any_of(facts.begin(), facts.end(), is_damaged)) {
    std::remove_copy_if(facts.begin(), facts.end(), std::back_inserter(undamaged), is_damaged);
    facts = undamaged;
  }
  try {
    auto records = assemble(facts, false);
    if (!records.empty()) stored.record = std::move(records.front());
  } catch (const Error&) {
    stored.understood = false;
  }
  JobRecord& record = stored.record;
  if (has_unknown && !record.known) stored.understood = false;
  record.job.jid = place.position.job;
  record.job.started = place.position.started;
  record.updated = std::max(record.updated, place.position.started);
  if (!record.has_load && !record.returns.empty()) {
    record.job.functions = record.returns.front().functions;
  }
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kFutureDate && fact.rank == INT64_MAX - record.updated) {
      stored.noticed = fact.time;
    }
  }
  return stored;
}

Fact future_date_fact(const StoredJob& stored, Stamp stamp) {
  const auto& [space, position] = stored.place;
  Fact fact = new_fact(space, Kind::kFutureDate, position.job, {}, stamp);
  fact.rank = INT64_MAX - stored.record.updated;
  fact.started = position.started;
  seal(fact);
  return fact;
}

JobWalker bare_store_walker(Storage& storage) {
  return {[&storage](const ScanQuery& query) {
            Page page;
            storage.with_store([&](Store& store) { page.jobs = store.scan(query); });
            return page;
          },
          [&storage](const ReadQuery& query) {
            Facts found;
            storage.with_store([&](Store& store) { found.facts = store.read(query); });
            return found;
          }};
}

bool for_each_stored(JobWalker& walker, Position& cursor, bool newest_first,
                     const std::function<bool(const StoredJob&)>& each) {
  const JobRange range{{Space::kJobs, Space::kEvents}, newest_first, cursor};
  return walker.for_each_job(range, [&](const Place& place, std::span<const Fact> facts) {
    cursor = place.position;
    return each(stored_job_of(place, facts));
  });
}

}  // namespace jobcache
