#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

Exit print_changes(const Call& call) {
  std::string jid;
  const Exit exit = call.each_row([&](Value row) {
    if (std::exchange(jid, text_of(row["jid"])) != row["jid"].text()) {
      call.output.line(
          {{jid, Colour::kBold}, {concat("  ", age_text(time_of(row["time"])), " ago")}});
    }
    print_state(call.output, row);
  });
  if (jid.empty()) call.output.note("No such state changed or failed.");
  return exit;
}

Exit print_history(const Call& call) {
  if (call.request["state"]) return print_changes(call);
  std::vector<std::vector<Cell>> rows;
  const Exit exit = call.each_row([&](Value run) {
    const std::string result = is_true(run["succeeded"]) ? "ok" : "failed";
    rows.push_back({{text_of(run["jid"])},
                    {age_text(time_of(run["time"]))},
                    {text_of(run["kind"])},
                    {result, colour_of(result)},
                    {count_of(run["states"]["changed"])},
                    {count_of(run["states"]["failed"])}});
  });
  if (rows.empty()) {
    if (exit == Exit::kFine) call.output.note("That minion has no state runs.");
    return exit;
  }
  call.output.table({{"JID"},
                     {"AGE", Column::kNumber},
                     {"KIND"},
                     {"RESULT"},
                     {"CHANGED", Column::kNumber},
                     {"FAILED", Column::kNumber}},
                    rows);
  return exit;
}

const Registered<Printer> kHistoryTable({{"history"}, "table", print_history});

}  // namespace
}  // namespace jobcache::cli
