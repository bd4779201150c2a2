#include "rosters.hpp"

#include <algorithm>
#include <iterator>
#include <jobcache/error.hpp>

#include "facts/intake.hpp"
#include "storage/opening_ping.hpp"

namespace jobcache {
namespace {

// The ping may expire long before the batch, so what it knows is kept in the batch's roster.
void add_ping(Core& core, std::string_view jid, Roster& roster) {
  const Job batch{.jid = std::string(jid), .targets = roster.batch_target};
  const auto ping = opening_ping(core.storage, batch, core.now());
  if (!ping) return;
  if (roster.minions.empty()) {
    const auto answered = read_job(core.storage, ping->job.jid).value_or(JobRecord());
    for (const Return& answer : answered.returns) roster.minions.push_back(answer.minion);
  }
  std::ranges::set_difference(ping->expected, roster.minions, std::back_inserter(roster.dropped));
  roster.batch_target = ping->job.targets;
  roster.batch_target_type = ping->job.target_type;
}

}  // namespace

void save_roster(Core& core, std::string_view jid, Value given) {
  if (!given["minions"].is(Value::Type::kArray)) {
    throw Error(Error::kInvalid, "the roster must be a map with a list of 'minions'");
  }
  check_id(jid, "jid", core.options.limits);
  Roster roster = roster_in(given);
  std::ranges::sort(roster.minions);
  if (!roster.batch_target.empty()) {
    roster.batch_target_type = given["batch_target"].is_text() ? "glob" : "list";
    try {
      add_ping(core, jid, roster);
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable) throw;  // Else readers look for the ping.
    }
  }
  std::vector<Fact> facts;
  take_roster(core.options, jid, std::move(roster), core.stamp(), facts);
  core.write(facts);
}

void close_rosters(Core& core, Duration wait) {
  using enum Roster::Syndics;
  const Time until = core.storage.shipped_until(core.now()) - wait;
  const std::string key = roster_fact({}, {.syndics = kAwaited}, core.stamp()).key;
  // They are closed oldest first, so the open ones are the newest.
  Facts newest;
  for (size_t limit = 16;; limit *= 4) {
    newest = core.storage.history({.kind = Kind::kRoster, .keys = {&key, 1}, .limit = limit});
    if (newest.partial) return;
    if (newest.facts.size() < limit || roster_of(newest.facts.back()).syndics == kHeard) break;
  }
  std::vector<Fact> closed;
  std::reverse(newest.facts.begin(), newest.facts.end());
  for (const Fact& fact : newest.facts) {
    if (fact.time > until || roster_of(fact).syndics == kHeard) continue;
    closed.push_back(roster_fact(fact.job, {.syndics = kHeard}, {fact.time, fact.master}));
  }
  core.write(closed);
}

}  // namespace jobcache
