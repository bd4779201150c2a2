#include <algorithm>

#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

std::vector<Cell> run_cells(Value run) {
  const auto count = [&](std::string_view name, Colour colour) {
    const Value states = run["states"][name];
    return Cell{has_states(run) ? count_of(states) : "",
                states.integer() > 0 ? colour : Colour::kDim};
  };
  return {{text_of(run["minion"])},
          is_true(run["succeeded"]) ? Cell{"ok", Colour::kGreen} : Cell{"failed", Colour::kRed},
          count("changed", Colour::kYellow),
          count("failed", Colour::kRed),
          {age_text(time_of(run["time"]))},
          {join(run["functions"].texts(), ",")},
          {text_of(run["jid"]), Colour::kDim},
          run["states"]["pending"] ? count("pending", Colour::kYellow) : Cell()};
}

Exit print_latest(const Call& call) {
  std::vector<std::vector<Cell>> rows;
  const Exit exit = call.each_row([&](Value run) { rows.push_back(run_cells(run)); });
  if (rows.empty()) {
    call.output.note("No minions match.");
    return exit;
  }
  const bool any_dry =
      std::ranges::any_of(rows, [](const auto& row) { return !row.back().text.empty(); });
  std::vector<Column> columns = {{"MINION", Column::kMain},
                                 {"RESULT"},
                                 {"CHANGED", Column::kNumber},
                                 {"FAILED", Column::kNumber},
                                 {"AGE", Column::kNumber},
                                 {"FUNCTION", Column::kElastic},
                                 {"JID"}};
  if (any_dry) columns.push_back({"PENDING", Column::kNumber});
  call.output.table(columns, rows);
  return exit;
}

const Registered<Printer> kLatestTable({{"latest"}, "table", print_latest});

}  // namespace
}  // namespace jobcache::cli
