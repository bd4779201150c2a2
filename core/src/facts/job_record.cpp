#include "facts/job_record.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/loss.hpp"
#include "facts/seal.hpp"
#include "facts/verdict.hpp"
#include "salt/outcome.hpp"
#include "salt/target.hpp"

namespace jobcache {
namespace {

using Names = std::vector<std::string>;

// Sorting is left for the end: a batch has a roster for each of its slices.
void add_all(Names& all, Names more) {
  if (all.empty()) return all.swap(more);
  std::ranges::move(more, std::back_inserter(all));
}

void settle_order(Names& names) {
  if (std::ranges::adjacent_find(names, std::greater_equal()) != names.end()) sort_distinct(names);
}

void add_rosters(JobRecord& record, std::vector<Roster> rosters) {
  Job& job = record.job;
  Names unlisted;
  Names syndics;
  Names behind_syndics;
  for (Roster& roster : rosters) {
    if (roster.uncached) add_all(record.uncached, roster.dropped);
    record.syndics_awaited |= roster.syndics == Roster::Syndics::kAwaited;
    record.batch_listed |= !roster.batch_target.empty() && !roster.minions.empty();
    add_all(record.excused, std::move(roster.excused));
    if (!roster.syndic.empty()) {
      syndics.push_back(roster.syndic);
      add_all(behind_syndics, roster.minions);
    }
    add_all(record.listed, std::move(roster.minions));
    add_all(unlisted, std::move(roster.dropped));
  }
  if (job.origin == Origin::kScheduled || job.origin == Origin::kSaltCall) {
    add_all(job.target_type.empty() ? unlisted : record.listed, job.targets);
  }
  if (job.origin == Origin::kRunner) {
    add_all(unlisted, record.returns.empty() ? job.targets : Names{record.returns[0].minion});
  }
  settle_order(record.listed);
  if (record.from_format_1 && job.target_type == "compound" && !rosters.empty()) {
    add_all(unlisted, dropped_names(job.target_type, job.targets, record.listed));
  }
  record.expected = record.listed;
  add_all(record.expected, std::move(unlisted));
  settle_order(record.expected);

  // A syndic's key makes it match targets, but it answers only if a minion shares its id.
  settle_order(behind_syndics);
  for (const std::string& syndic : syndics) {
    if (!std::ranges::binary_search(behind_syndics, syndic) && !record.return_from(syndic)) {
      std::erase(record.expected, syndic);
    }
  }
  settle_order(record.uncached);
  settle_order(record.excused);
  std::erase_if(record.expected, [&](const std::string& name) {
    return std::ranges::binary_search(record.excused, name) && !record.return_from(name);
  });
  if (record.syndics_awaited) {
    record.doubts.emplace_back(
        "syndics may still add minions: the master that published it has not yet stored all that "
        "they told it");
  }
  for (Roster& roster : rosters) {
    if (roster.batch_target.empty()) continue;
    record.batch = true;
    job.targets = std::move(roster.batch_target);
    job.target_type = std::move(roster.batch_target_type);
  }
}

void add_kill(JobRecord& record, Kill kill, Time time) {
  record.has_kills = true;
  const auto answer = std::ranges::lower_bound(record.returns, kill.minion, {}, &Return::minion);
  const bool answered = answer != record.returns.end() && answer->minion == kill.minion;
  if (!kill.soft) {
    // Any minion can claim to have killed a job, and a job may finish just before the signal comes.
    if (answered ? !answer->succeeded : std::ranges::binary_search(record.expected, kill.minion)) {
      record.killed.push_back(std::move(kill.minion));
    }
  } else if (answered && may_have_stopped(time, *answer)) {
    record.killed.push_back(kill.minion);
    if (answer->succeeded) record.soft_kills.push_back(std::move(kill));
  }
}

void add_queued(JobRecord& record, const Fact& queued) {
  const Names others = others_of(queued);
  if (record.job.origin == Origin::kForeign && others.size() == 1) {
    record.belongs_to = others[0];
    record.expected = {queued.key};
  } else if (record.job.origin == Origin::kForeign) {
    record.job.origin = Origin::kPublished;  // It is the only record of what one of them did.
    record.doubts.push_back(concat("it is the queued run of one of the jobs ", join(others, ", "),
                                   ", which cannot be told apart"));
  } else if (record.return_from(queued.key) == nullptr) {
    record.perhaps_queued.push_back(queued.key);
    record.doubts.push_back(concat("the queued run of ", in_quotes(queued.key), " under the jid ",
                                   join(others, ", "),
                                   " may be this job's, or that of another just like it"));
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
      const bool cut_of_states = is_trimmed(fact.digest) && !added.succeeded &&
                                 added.retcode == 0 && added.kind != RunKind::kOther &&
                                 state_count(added.states) == 0;
      if (cut_of_states) record.trimmed.push_back(added.minion);
      record.size += added.size;
      record.stored_size += added.stored_size;
    } else if (fact.kind != Kind::kRoster && is_known(fact.kind)) {
      const Summary summary(fact);
      record.size += summary.integer(kSizeField);
      record.stored_size += summary.integer(kStoredSizeField);
      if (fact.kind == Kind::kLoad) record.from_format_1 = !summary[kScheduleField];
      if (fact.kind == Kind::kLoad && summary[kPartField]) {
        record.doubts.emplace_back(
            "this is only a part of the job, which may have minions outside your grant");
      }
    }
    if (fact.kind == Kind::kLoad) {
      record.job = job_of(fact);
      record.asked = asked_run_of(fact);
      record.has_load = true;
    }
    if (fact.kind == Kind::kRoster) rosters.push_back(roster_of(fact));
    if (is_still_lost(fact, facts)) record.damaged = record.known = true;
    if (fact.kind == Kind::kEndTime) record.end_time = end_time_of(fact);
    if (fact.kind == Kind::kNocache) record.nocache = true;
    if (fact.kind == Kind::kConflict && fact.key.empty()) record.reused = true;
    if (fact.kind == Kind::kConflict && !fact.key.empty()) record.conflicting.push_back(fact.key);
    record.known |= makes_a_job(fact.kind) && fact.kind != Kind::kNocache;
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
    record.trimmed.clear();
  }
  for (Return& answer : record.returns) place_within(record.asked, answer);
  add_rosters(record, std::move(rosters));
  for (const Fact& fact : facts) {
    if (auto kill = kill_of(fact)) add_kill(record, std::move(*kill), fact.time);
    if (fact.kind == Kind::kQueued) add_queued(record, fact);
  }
  settle_order(record.killed);
  for (Return& answer : record.returns) {
    answer.succeeded &= !std::ranges::binary_search(record.killed, answer.minion);
  }
  if (!record.trimmed.empty()) {
    record.doubts.push_back(concat("of the state run of ", in_quotes(record.trimmed[0]),
                                   " only a copy has come that Salt trimmed"));
  }
  return record;
}

}  // namespace

std::vector<std::string> JobRecord::missing() const {
  Names out;
  auto next = returns.begin();
  for (const std::string& minion : expected) {
    while (next != returns.end() && next->minion < minion) ++next;
    const bool answered = next != returns.end() && next->minion == minion;
    if (answered && !std::ranges::binary_search(trimmed, minion)) continue;
    if (!std::ranges::binary_search(killed, minion)) out.push_back(minion);
  }
  return out;
}

const Return* JobRecord::return_from(const std::string& minion) const {
  const auto found = std::ranges::lower_bound(returns, minion, {}, &Return::minion);
  return found != returns.end() && found->minion == minion ? &*found : nullptr;
}

Tally JobRecord::tally() const {
  if (stored_tally) return *stored_tally;
  Tally out{.expected = std::ssize(expected)};
  for_each_minion(*this, {}, [&out](const std::string&, Standing standing, const Return*) {
    ++(standing == Standing::kSucceeded ? out.succeeded
       : standing == Standing::kMissing ? out.missing
                                        : out.failed);
  });
  return out;
}

bool JobRecord::any_failed() const { return tally().failed > 0; }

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
