// A row for each minion: how its highstates go, and whether it still answers.
#include <algorithm>

#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "question.hpp"
#include "questions/filter.hpp"
#include "questions/past.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

struct MinionFindings {
  std::optional<Time> last_seen;
  std::string last_jid;
  std::optional<Return> highstate;
  std::optional<Time> failing_since;
  int64_t pending = 0;
  std::vector<size_t> missed;  // Jobs, by number.

  bool was_silent_after(const Fact& roster) const {
    return !last_seen || (*last_seen < roster.time && last_jid != roster.job);
  }
};

using Fleet = std::map<std::string, MinionFindings>;

MinionFindings findings_of(PastReader& reader, Past& past) {
  MinionFindings found;
  if (past.last_answer) {
    found.last_seen = past.last_answer->time;
    found.last_jid = past.last_answer->jid;
  }
  if (const PastRun* run = past.last_highstate()) found.highstate = run->outcome;
  // A good highstate that left states out says nothing of a run that may have had them.
  std::set<std::string_view> passed;
  for (const PastRun& run : past.runs) {
    if (!run.is_highstate() || passed.contains(run.left_out)) continue;
    if (run.outcome.succeeded) {
      passed.insert(run.left_out);
    } else {
      found.failing_since = run.outcome.time;
    }
  }
  found.pending = std::ssize(reader.streaks(past, StateResult::kPending));
  return found;
}

// Equal rosters have one key. So each distinct one is opened once, and only for those that name a
// minion who has been silent since are the jobs looked up.
void add_missed_jobs(PastReader& reader, const std::vector<std::string>& globs, Fleet& fleet) {
  std::map<std::string, std::vector<MinionFindings*>> silent;  // By the roster's key.
  std::vector<std::string> syndics;
  for (const Fact& fact : reader.history({.kind = Kind::kRoster, .limit = 1}).facts) {
    Roster roster = roster_of(fact);
    if (!roster.syndic.empty()) syndics.push_back(roster.syndic);
    std::ranges::move(roster.dropped, std::back_inserter(roster.minions));
    for (const std::string& minion : roster.minions) {
      if (!globs.empty() && !any_matches(globs, minion)) continue;
      MinionFindings& found = fleet[minion];
      if (found.was_silent_after(fact)) silent[fact.key].push_back(&found);
    }
  }
  std::vector<std::string> keys;
  for (const auto& entry : silent) keys.push_back(entry.first);
  const Facts rosters =
      keys.empty() ? Facts() : reader.history({.kind = Kind::kRoster, .keys = keys});
  std::vector<std::string> jids;
  for (const Fact& fact : rosters.facts) jids.push_back(fact.job);
  sort_distinct(jids);
  const std::vector<JobRecord> jobs = reader.loads(jids);
  for (const Fact& fact : rosters.facts) {
    const size_t number = std::ranges::lower_bound(jids, fact.job) - jids.begin();
    if (jobs[number].nocache || !functions_pass(jobs[number].job.functions, {}, false)) continue;
    for (MinionFindings* found : silent[fact.key]) {
      if (found->was_silent_after(fact)) found->missed.push_back(number);
    }
  }
  // A syndic's key makes it match targets, but it answers only if a minion shares its id.
  std::erase_if(fleet, [&](const auto& entry) {
    return !entry.second.last_seen &&
           (entry.second.missed.empty() || std::ranges::count(syndics, entry.first) > 0);
  });
}

Exit answer_minions(Cache& cache, const Request& request, const Reply& reply) {
  PastReader reader(cache.core(), reply);
  const PastQuery query{
      .minions = request.texts("glob"),
      .enough = [](Past& past) { return past.runs.back().clears_every_failure(); },
      .dry_runs = true};
  Fleet fleet;
  reader.read(query, [&](Past& past) { fleet[past.minion] = findings_of(reader, past); });
  add_missed_jobs(reader, query.minions, fleet);

  const Time now = cache.core().now();
  const Duration patience = request.duration("silent_after").value_or(INT64_MAX);
  for (auto& [minion, found] : fleet) {
    sort_distinct(found.missed);
    const int64_t missed = std::ssize(found.missed);
    const bool silent = missed > 0 || now - found.last_seen.value_or(0) > patience;
    if ((request.flag("failed") && !found.failing_since) || (request.flag("silent") && !silent)) {
      continue;
    }
    MapPacker row;
    row["minion"].text(minion);
    pack_time(row["last_seen"], found.last_seen);
    const std::string highstate = found.highstate ? latest_row(*found.highstate, now) : "";
    row["highstate"].value(Value::trusted(highstate));
    pack_time(row["failing_since"], found.failing_since);
    row["pending"].integer(found.pending);
    row["missed"].integer(missed);
    row["silent"].boolean(silent);
    reply.row(row.take());
  }
  return reader.exit_status();
}

const Registered<Question> kMinionsQuestion(
    {.name = "minions",
     .summary = "List the minions, with their last highstate and the jobs that they missed",
     .examples = "jobcache minions 'web*' --failed\n"
                 "jobcache minions --silent --silent-after 2h\n"
                 "jobcache minions --out prometheus",
     .parameters = {{"glob", Parameter::kTexts, "GLOB", "Only such minions",
                     Parameter::kPositional},
                    {"failed", Parameter::kFlag, "", "Only those whose last highstate failed"},
                    {"silent", Parameter::kFlag, "",
                     "Only those that missed a job since their last answer"},
                    {"silent_after", Parameter::kDuration, "DURATION",
                     "A minion that has not answered for so long is silent too"}},
     .answer = answer_minions,
     .command = "minions",
     .runner_key = "minions"});

}  // namespace
}  // namespace jobcache
