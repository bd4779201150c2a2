#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

std::string age_since(Value row) {
  return concat(is_true(row["since_exact"]) ? "" : ">", age_text(time_of(row["since"])));
}

// A command's last words say more than Salt's "Command ... run".
std::string error_line(Value row, bool failing) {
  const std::vector<std::string_view> errors = split(row["stderr"].text(), '\n');
  const std::string_view comment = row["comment"].text();
  return concat(failing && is_true(row["dry"]) ? "(dry run) " : "",
                errors.empty() ? comment.substr(0, comment.find('\n')) : errors.back());
}

Exit print_states(const Call& call) {
  const bool slowest = call.request.flag("slowest");
  std::vector<std::vector<Cell>> rows;
  const Exit exit = call.each_row([&](Value row) {
    std::vector<Cell>& cells = rows.emplace_back(
        std::vector<Cell>{{text_of(row["id"])},
                          {text_of(row["function"]), Colour::kDim},
                          {text_of(row["sls"]), Colour::kDim},
                          {count_of(row["count"])},
                          {slowest ? milliseconds_text(row["duration"]) : age_since(row)}});
    if (slowest) return;
    cells.push_back({text_of(row["jid"]), Colour::kDim});
    cells.push_back({error_line(row, call.request.flag("failing"))});
  });
  if (rows.empty()) {
    call.output.note("No states match.");
    return exit;
  }
  std::vector<Column> columns = {{"STATE", Column::kMain},
                                 {"FUNCTION", Column::kElastic},
                                 {"SLS", Column::kElastic},
                                 {"MINIONS", Column::kNumber},
                                 {slowest ? "MEDIAN" : "FOR", Column::kNumber},
                                 {"FIRST JOB"},
                                 {"COMMENT", Column::kMain}};
  columns.resize(rows.front().size());
  call.output.table(columns, rows);
  return exit;
}

const Registered<Printer> kStatesTable({{"states"}, "table", print_states});

}  // namespace
}  // namespace jobcache::cli
