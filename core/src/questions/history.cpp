// One minion's runs, or the times that some of its states changed or failed.
#include "base/text.hpp"
#include "question.hpp"
#include "questions/filter.hpp"
#include "questions/past.hpp"
#include "questions/rows.hpp"

namespace jobcache {
namespace {

constexpr int64_t kHistoryRows = 50;

std::vector<std::string> change_rows(PastReader& reader, const Return& run,
                                     const std::vector<std::string>& globs) {
  std::vector<std::string> rows;
  if (run.states.changed + run.states.failed == 0) return rows;
  const std::optional<Return> answer = reader.whole(run.jid, run.minion);
  if (!answer) return rows;
  const ResultParts parts(answer->payload);
  for (const StateReport& state : parts.states) {
    if (state.result < StateResult::kChanged) break;
    if (!any_matches(globs, state.id()) && !any_matches(globs, state.name())) continue;
    MapPacker row;
    row["jid"].text(run.jid);
    pack_time(row["time"], run.time);
    pack_state(row, state);
    row["result"].string(name_of(state.result));
    row["comment"].text(state.comment());
    row["changes"].value(state.fields["changes"]);
    rows.push_back(row.take());
  }
  return rows;
}

Exit answer_history(Cache& cache, const Request& request, const Reply& reply) {
  const std::vector<std::string> globs = request.texts("state");
  const int64_t limit = request.count("limit").value_or(kHistoryRows);
  int64_t left = limit > 0 ? limit : INT64_MAX;
  PastReader reader(cache.core(), reply);
  const auto tell = [&](Past& past) {
    const Return& run = past.runs.back().outcome;
    for (const std::string& row : globs.empty() ? std::vector{latest_row(run, cache.core().now())}
                                                : change_rows(reader, run, globs)) {
      if (left-- > 0) reply.row(row);
    }
    return left <= 0;
  };
  reader.read({.minions = {request.text("minion").value_or("")}, .literal = true, .enough = tell},
              [](Past&) {});
  if (left <= 0) reply.note("there may be older ones; a limit of 0 gives all");
  return reader.exit_status();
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

}  // namespace
}  // namespace jobcache
