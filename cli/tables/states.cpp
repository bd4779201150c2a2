#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

Exit print_states(const Call& call) {
  const bool slowest = call.request.flag("slowest");
  std::vector<std::vector<Cell>> rows;
  const Exit exit = call.each_row([&](Value row) {
    std::vector<Cell>& cells = rows.emplace_back(std::vector<Cell>{
        {text_of(row["id"])},
        {text_of(row["function"]), Colour::kDim},
        {text_of(row["sls"]), Colour::kDim},
        {count_of(row["count"])},
        {slowest ? milliseconds_text(row["duration"]) : age_text(time_of(row["since"]))}});
    if (slowest) return;
    const std::string_view comment = row["comment"].text();
    cells.push_back({text_of(row["jid"]), Colour::kDim});
    cells.push_back({std::string(comment.substr(0, comment.find('\n')))});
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
