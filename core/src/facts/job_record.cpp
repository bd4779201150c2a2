#include "facts/job_record.hpp"

#include <algorithm>
#include <iterator>

#include "facts/codec.hpp"
#include "facts/kinds.hpp"

namespace jobcache {
namespace {

using Names = std::vector<std::string>;

void unite(Names& all, Names more) {
  if (all.empty()) {
    all = std::move(more);
  } else if (!more.empty()) {
    Names both;
    std::ranges::set_union(all, more, std::back_inserter(both));
    all = std::move(both);
  }
}

void add_rosters(JobRecord& record, std::vector<Roster> rosters) {
  Names dropped;
  Names syndics;
  Names behind_syndics;
  for (Roster& roster : rosters) {
    if (!roster.syndic.empty()) {
      unite(syndics, {roster.syndic});
      unite(behind_syndics, roster.minions);
    }
    unite(record.listed, std::move(roster.minions));
    unite(dropped, std::move(roster.dropped));
  }
  const Origin origin = record.job.origin;
  if (origin == Origin::kScheduled || origin == Origin::kSaltCall) {
    unite(record.listed, record.job.targets);
  }
  record.expected = record.listed;
  unite(record.expected, std::move(dropped));
  if (origin == Origin::kRunner) unite(record.expected, record.job.targets);
  // A syndic's key makes it match targets, but it answers only if a minion shares its id.
  for (const std::string& syndic : syndics) {
    if (!std::ranges::binary_search(behind_syndics, syndic) &&
        !std::ranges::binary_search(record.returns, syndic, {}, &Return::minion)) {
      std::erase(record.expected, syndic);
    }
  }
}

JobRecord assemble_one(std::span<const Fact> facts) {
  JobRecord record;
  std::vector<Roster> rosters;
  Time started = facts[0].started;
  if (facts.size() > 8) record.returns.reserve(facts.size());
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kReturn) {
      const Return& added = record.returns.emplace_back(return_of(fact));
      record.size += added.size;
      record.stored_size += added.stored_size;
    } else if (fact.kind != Kind::kRoster && is_known(fact.kind)) {
      const Summary summary(fact);
      record.size += summary.integer(kSizeField);
      record.stored_size += summary.integer(kStoredSizeField);
    }
    if (fact.kind == Kind::kLoad) {
      record.job = job_of(fact);
      record.has_load = true;
    }
    if (fact.kind == Kind::kRoster) rosters.push_back(roster_of(fact));
    if (fact.kind == Kind::kEndTime) record.end_time = end_time_of(fact);
    if (fact.kind == Kind::kNocache) record.nocache = true;
    if (fact.kind == Kind::kConflict && fact.key.empty()) record.reused = true;
    if (fact.kind == Kind::kConflict && !fact.key.empty()) record.conflicting.push_back(fact.key);
    record.known |= is_known(fact.kind) && fact.kind != Kind::kClaim && fact.kind != Kind::kNocache;
    record.stored_size += static_cast<int64_t>(fact.key.size() + fact.summary.size());
    record.updated = std::max(record.updated, fact.time);
    started = std::min(started, fact.started);
  }
  record.job.jid = facts[0].job;
  record.job.started = started;
  record.facts = std::ssize(facts);
  // A return that came before the nocache mark is stored, but no answer depends on that order.
  if (record.nocache) {
    record.returns.clear();
    record.conflicting.clear();
  }
  add_rosters(record, std::move(rosters));
  return record;
}

}  // namespace

std::vector<std::string> JobRecord::missing() const {
  Names out;
  auto next = returns.begin();
  for (const std::string& minion : expected) {
    while (next != returns.end() && next->minion < minion) ++next;
    if (next == returns.end() || next->minion != minion) out.push_back(minion);
  }
  return out;
}

bool JobRecord::any_failed() const { return !std::ranges::all_of(returns, &Return::succeeded); }

std::vector<JobRecord> assemble(std::span<const Fact> facts, bool partial) {
  std::vector<JobRecord> records;
  while (!facts.empty()) {
    size_t count = 1;
    while (count < facts.size() && facts[count].job == facts[0].job) ++count;
    records.push_back(assemble_one(facts.first(count)));
    records.back().partial = partial;
    facts = facts.subspan(count);
  }
  return records;
}

}  // namespace jobcache
