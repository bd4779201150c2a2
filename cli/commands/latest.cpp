#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

std::vector<Cell> cells_of(const Return& run) {
  const bool has_states = run.states.ok + run.states.changed + run.states.failed > 0;
  const auto count = [&](int64_t states, Colour colour) {
    return Cell{has_states ? with_commas(states) : "", states > 0 ? colour : Colour::kDim};
  };
  return {{run.minion},
          run.succeeded ? Cell{"ok", Colour::kGreen} : Cell{"failed", Colour::kRed},
          count(run.states.changed, Colour::kYellow),
          count(run.states.failed, Colour::kRed),
          {age_text(run.time)},
          {join(run.functions, ",")},
          {run.jid, Colour::kDim}};
}

Exit run_latest(const Setup& setup, const Arguments& arguments, Output& output) {
  const LatestQuery query{.functions = arguments.texts("--function"),
                          .all = arguments.has("--all"),
                          .failed = arguments.has("--failed"),
                          .older_than = arguments.duration("--older-than")};
  Cache cache(setup.options());
  const Latest found = latest(cache, query);
  if (!output.for_people()) {
    const Time now = system_time();
    for (const Return& answer : found.returns) output.row(latest_row(answer, now));
  } else if (found.returns.empty()) {
    output.note("No minions match.");
  } else {
    std::vector<std::vector<Cell>> rows;
    for (const Return& answer : found.returns) rows.push_back(cells_of(answer));
    output.table({{"MINION", Column::kMain},
                  {"RESULT"},
                  {"CHANGED", Column::kNumber},
                  {"FAILED", Column::kNumber},
                  {"AGE", Column::kNumber},
                  {"FUNCTION", Column::kElastic},
                  {"JID"}},
                 rows);
  }
  return listing_exit(output, found.partial);
}

}  // namespace

Command latest_command() {
  return {"latest",
          "List each minion's most recent run",
          "jobcache latest --function state.apply --function state.highstate --failed\n"
          "jobcache latest --older-than 1d",
          {{"--function", "GLOB", "Count only runs of such a function", true},
           {"--failed", "", "Only minions whose latest run failed"},
           {"--older-than", "DURATION", "Only minions whose latest run ended longer ago"},
           {"--all", "", "Count Salt's probes as runs"}},
          run_latest};
}

}  // namespace jobcache::cli
