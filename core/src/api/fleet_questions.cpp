// The questions about minions, and the calls that keep their records.
#include <algorithm>
#include <jobcache/fleet.hpp>

#include "base/text.hpp"
#include "fleet/view.hpp"
#include "question.hpp"
#include "questions/damage.hpp"
#include "questions/each_minion.hpp"
#include "questions/filter.hpp"
#include "questions/minion_rows.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

constexpr int64_t kSlowestShown = 20;
constexpr int64_t kHistoryRows = 50;

Exit exit_of(Gaps gaps, const Reply& reply) {
  return exit_of_reading(gaps.partial, gaps.damaged, reply);
}

Exit unknown_minion(const std::string& name, const Reply& reply) {
  reply.note(unknown_minion_text(name));
  return Exit::kIncomplete;
}

int64_t limit_of(const Request& request, int64_t fallback) {
  const int64_t limit = request.count("limit").value_or(fallback);
  return limit > 0 ? limit : INT64_MAX;
}

void pack_state_of(MapPacker& row, const StateEnding& state) {
  row["id"].text(state.id);
  row["function"].text(state.function);
  row["name"].text(state.name);
  row["sls"].text(state.sls);
}

void pack_ending(MapPacker& row, const StateEnding& ending) {
  row["jid"].text(ending.jid);
  row["result"].string(ending.result);
  row["comment"].text(ending.comment);
  row["changes"].value(Value::trusted(ending.changes));
}

Exit answer_minions(Cache& cache, const Request& request, const Reply& reply) {
  const Time now = cache.core().now();
  const std::optional<Duration> patience = request.duration("silent_after");
  const bool only_failed = request.flag("failed");
  const bool only_silent = request.flag("silent");
  std::vector<std::string> unmatched = request.texts("glob");
  const auto tell = [&](Minion& minion) {
    std::erase_if(unmatched, [&](auto& glob) { return any_matches({&glob, 1}, minion.name); });
    if (patience) minion.silent = silence_after(minion, *patience, now);
    if ((only_failed && !minion.failing) || (only_silent && !minion.silent)) return;
    reply.row(row_of(minion, now));
  };
  const Gaps gaps = for_each_minion(cache.core(), request.texts("glob"), WhichMinions::kAll, tell);
  for (const std::string& glob : unmatched) {
    if (!gaps.partial) reply.note(unknown_minion_text(glob));
  }
  return exit_of(gaps, reply);
}

const Registered<Question> kMinionsQuestion(
    {.name = "minions",
     .summary = "List the minions: which fail, which are silent, and their last highstate",
     .examples = "jobcache minions 'web*' --failed\n"
                 "jobcache minions --silent\n"
                 "jobcache minions --out prometheus",
     .parameters = {{"glob", Parameter::kTexts, "GLOB", "Only such minions",
                     Parameter::kPositional},
                    {"failed", Parameter::kFlag, "",
                     "Only those on which a state or the last highstate fails"},
                    {"silent", Parameter::kFlag, "", "Only those that have stopped answering"},
                    {"silent_after", Parameter::kDuration, "DURATION",
                     "A minion that has not answered for so long is silent too"}},
     .answer = answer_minions,
     .command = "minions",
     .runner_key = "minions"});

Exit tell_causes(const std::vector<Cause>& causes, int64_t limit, const Reply& reply) {
  int64_t withheld = 0;
  for (const Cause& cause : causes) {
    if (cause.oldest->subject == Trouble::Subject::kWithheld) withheld += std::ssize(cause.cases);
    if (limit-- <= 0) continue;
    MapPacker row;
    pack_trouble(row, *cause.oldest);
    int64_t runs = 0;
    Packer& minions = row["minions"].array(cause.cases.size());
    for (const Cause::Case& each : cause.cases) {
      minions.text(each.minion->name);
      runs = std::max(runs, each.trouble->runs);
    }
    row["count"].integer(std::ssize(cause.cases));
    row["runs"].integer(runs);
    reply.row(row.take());
  }
  if (withheld == 0) return Exit::kFine;
  reply.note(concat("which states fail is not known for ", with_commas(withheld),
                    " of the failed runs: `store: outcome` or max_return_size kept them out"));
  return Exit::kIncomplete;
}

void tell_slowest(const std::vector<SlowState>& states, int64_t limit, const Reply& reply) {
  for (const SlowState& state : states) {
    if (limit-- <= 0) return;
    MapPacker row;
    pack_state_of(row, state.example);
    row["comment"].text(state.example.comment);
    row["duration"].number(state.milliseconds);
    row["runs"].integer(state.runs);
    row["count"].integer(std::ssize(state.minions));
    row["minions"].texts(state.minions);
    reply.row(row.take());
  }
}

Exit answer_states(Cache& cache, const Request& request, const Reply& reply) {
  const bool slowest = request.flag("slowest");
  const bool failing = request.flag("failing");
  const bool pending = request.flag("pending");
  if (slowest + failing + pending + request.flag("flapping") != 1) {
    throw Error(Error::kInvalid, "give exactly one of failing, flapping, pending and slowest");
  }
  const std::vector<std::string> globs = request.texts("minion");
  const std::optional<Time> since = request.time("since");
  std::vector<std::shared_ptr<const Minion>> minions;
  const auto which = slowest || !globs.empty() ? WhichMinions::kAll : WhichMinions::kTroubled;
  Gaps gaps = for_each_minion(cache.core(), globs, which, [&](Minion& minion) {
    std::erase_if(minion.troubles, [&](const Trouble& each) { return each.last_time < since; });
    minions.push_back(std::make_shared<const Minion>(std::move(minion)));
  });
  const FleetView view = view_of(minions);
  Exit exit = Exit::kFine;
  for (const std::string& glob : globs) {
    const auto matches = [&](const auto& minion) { return any_matches({&glob, 1}, minion->name); };
    if (!gaps.partial && std::ranges::none_of(view.minions, matches)) {
      exit = unknown_minion(glob, reply);
    }
  }
  if (slowest) {
    tell_slowest(slowest_states(cache, view, since.value_or(0), gaps),
                 limit_of(request, kSlowestShown), reply);
  } else {
    const std::vector<Cause>& causes = failing   ? view.failing_states
                                       : pending ? view.pending_states
                                                 : view.flapping_states;
    exit = std::max(exit, tell_causes(causes, limit_of(request, 0), reply));
  }
  return std::max(exit, exit_of(gaps, reply));
}

const Registered<Question> kStatesQuestion(
    {.name = "states",
     .summary = "List the states that fail, flap, are pending or are slow, worst first",
     .examples = "jobcache states --failing\n"
                 "jobcache states --slowest --minion 'web*' --since 1d",
     .parameters = {{"failing", Parameter::kFlag, "",
                     "Those that failed, and have not passed since"},
                    {"flapping", Parameter::kFlag, "",
                     "Those that changed in each of their last three runs"},
                    {"pending", Parameter::kFlag, "", "Those that a dry run would change"},
                    {"slowest", Parameter::kFlag, "", "By their median duration"},
                    {"minion", Parameter::kTexts, "GLOB", "Count only such minions"},
                    {"since", Parameter::kTime, "TIME", "Count only runs that ended at or after"},
                    {"limit", Parameter::kCount, "COUNT",
                     "At most this many (default: 20 of the slowest, else all)"}},
     .answer = answer_states,
     .command = "states",
     .runner_key = "states"});

Exit answer_history(Cache& cache, const Request& request, const Reply& reply) {
  const std::string minion = request.text("minion").value_or("");
  const std::vector<std::string> globs = request.texts("state");
  int64_t left = limit_of(request, kHistoryRows);
  HistoryPage page = state_runs(cache, minion, globs.empty() ? left : SIZE_MAX);
  for (const Return& run : page.runs) {
    if (globs.empty()) reply.row(latest_row(run, cache.core().now()));
    if (globs.empty() || left < 0) continue;
    for (const StateEnding& state : notable_endings(cache, run, page.gaps)) {
      if (!any_matches(globs, state.id) && !any_matches(globs, state.name)) continue;
      if (--left < 0) break;
      MapPacker row;
      pack_ending(row, state);
      pack_time(row["time"], state.time);
      pack_state_of(row, state);
      reply.row(row.take());
    }
  }
  if (page.more || left < 0) reply.note("there are older ones; a limit of 0 gives all");
  if (!page.known && !page.gaps.partial) return unknown_minion(minion, reply);
  return exit_of(page.gaps, reply);
}

const Registered<Question> kHistoryQuestion(
    {.name = "history",
     .summary = "List a minion's state runs, or each time that a state changed or failed",
     .examples = "jobcache history web01\n"
                 "jobcache history web01 --state '/etc/nginx/*'",
     .parameters = {{"minion", Parameter::kText, "MINION", "The minion", Parameter::kRequired},
                    {"state", Parameter::kTexts, "GLOB", "States with such an id or name"},
                    {"limit", Parameter::kCount, "COUNT",
                     "At most this many (default: 50; 0 for no limit)"}},
     .answer = answer_history,
     .command = "history",
     .runner_key = "history"});

Exit answer_diff(Cache& cache, const Request& request, const Reply& reply) {
  constexpr std::string_view kDifferences[] = {"added", "removed", "not run", "ended"};
  const RunDifference found =
      diff(cache, request.text("minion").value_or(""), request.texts("jids"));
  if (!found.obstacle.empty()) {
    reply.note(found.obstacle);
    return std::max(exit_of(found.gaps, reply), Exit::kIncomplete);
  }
  if (reply.detailed) {
    reply.note(concat("from job ", in_quotes(found.jids[0]), " to ", in_quotes(found.jids[1])));
  }
  const auto side = [](const std::optional<StateEnding>& ending) {
    MapPacker fields;
    if (ending) pack_ending(fields, *ending);
    return ending ? fields.take() : "";
  };
  for (const StateDifference& state : found.states) {
    MapPacker row;
    pack_state_of(row, state.after ? *state.after : *state.before);
    row["difference"].string(kDifferences[static_cast<size_t>(state.kind)]);
    row["before"].value(Value::trusted(side(state.before)));
    row["after"].value(Value::trusted(side(state.after)));
    reply.row(row.take());
  }
  return exit_of(found.gaps, reply);
}

const Registered<Question> kDiffQuestion(
    {.name = "diff",
     .summary = "List the states that differ between two runs of a minion",
     .examples = "jobcache diff web01\n"
                 "jobcache diff web01 20261224020000104233 20261225020000118021",
     .parameters = {{"minion", Parameter::kText, "MINION", "The minion", Parameter::kRequired},
                    {"jids", Parameter::kTexts, "JID",
                     "Two jobs (default: the last good highstate and the latest)",
                     Parameter::kPositional}},
     .answer = answer_diff,
     .command = "diff",
     .runner_key = "states"});

Exit answer_forget(Cache& cache, const Request& request, const Reply& reply) {
  const std::string minion = request.text("minion").value_or("");
  const std::vector<std::string> states = request.texts("state");
  const int64_t count = forget(cache, minion, states);
  if (count == 0) {
    throw Error(Error::kInvalid, concat("no such state fails or is pending on ", in_quotes(minion),
                                        "; `jobcache states --failing` lists those that fail"));
  }
  MapPacker row;
  row["minion"].text(minion);
  row["retired"].boolean(states.empty());
  row["dismissed"].integer(states.empty() ? 0 : count);
  reply.row(row.take());
  return Exit::kFine;
}

const Registered<Question> kForgetQuestion(
    {.name = "forget",
     .summary = "Take a minion out of the listings until it answers, or dismiss a failure",
     .examples = "jobcache forget old01\n"
                 "jobcache forget web01 --state 'deploy-*'",
     .parameters = {{"minion", Parameter::kText, "MINION", "The minion", Parameter::kRequired},
                    {"state", Parameter::kTexts, "GLOB",
                     "Only dismiss the failures and pending changes of such states"}},
     .answer = answer_forget,
     .command = "forget",
     .one_row = true,
     .writes = true});

Exit answer_accepted_keys(Cache& cache, const Request& request, const Reply& /*reply*/) {
  note_accepted_keys(cache, request.texts("minions"));
  return Exit::kFine;
}

const Registered<Question> kAcceptedKeysQuestion({.name = "accepted_keys",
                                                  .parameters = {{"minions", Parameter::kTexts}},
                                                  .answer = answer_accepted_keys,
                                                  .writes = true});

Exit answer_follow(Cache& cache, const Request& request, const Reply& reply) {
  MapPacker row;
  row["finished"].boolean(follow(cache, request.duration("budget").value_or(kSecond)));
  reply.row(row.take());
  return Exit::kFine;
}

const Registered<Question> kFollowQuestion({.name = "follow",
                                            .parameters = {{"budget", Parameter::kDuration,
                                                            "DURATION"}},
                                            .answer = answer_follow,
                                            .one_row = true,
                                            .writes = true});

}  // namespace
}  // namespace jobcache
