#include <algorithm>

#include "print/jobs.hpp"
#include "print/prometheus.hpp"

namespace jobcache::cli {
namespace {

std::string age_if_any(Value time) { return time.is_text() ? age_text(time_of(time)) : ""; }
std::string count_if_any(Value count) { return count.integer_or(0) > 0 ? count_of(count) : ""; }

// In one pass: a look-up by name walks the whole row, and a fleet has many.
std::vector<Cell> minion_cells(Value row) {
  Value minion, seen, highstate, failing, exact, silent, pending, missed;
  for (const auto& [key, value] : row.entries()) {
    const std::string_view name = key.text();
    if (name == "minion") minion = value;
    if (name == "last_seen") seen = value;
    if (name == "highstate") highstate = value;
    if (name == "failing_since") failing = value;
    if (name == "since_exact") exact = value;
    if (name == "silent_since") silent = value;
    if (name == "pending") pending = value;
    if (name == "missed") missed = value;
  }
  Value succeeded, ended;
  for (const auto& [key, value] : highstate.entries()) {
    const std::string_view name = key.text();
    if (name == "succeeded") succeeded = value;
    if (name == "time") ended = value;
  }
  const std::string_view result = !succeeded ? "" : is_true(succeeded) ? "ok" : "failed";
  std::vector<Cell> cells;
  cells.reserve(8);
  cells.push_back({text_of(minion)});
  cells.push_back({seen.is_text() ? age_if_any(seen) : "never",
                   silent.is_text() ? Colour::kRed : Colour::kNone});
  cells.push_back({ended.bytes() == seen.bytes() ? cells.back().text : age_if_any(ended)});
  cells.push_back({std::string(result), colour_of(result)});
  cells.push_back({is_true(exact) ? age_if_any(failing) : ">" + age_if_any(failing), Colour::kRed});
  cells.push_back({age_if_any(silent), Colour::kRed});
  cells.push_back({count_if_any(pending), Colour::kYellow});
  cells.push_back({count_if_any(missed), Colour::kRed});
  return cells;
}

Exit print_minions(const Call& call) {
  std::vector<std::vector<Cell>> rows;
  const Exit exit = call.each_row([&](Value row) { rows.push_back(minion_cells(row)); });
  if (rows.empty()) {
    call.output.note("No minions match.");
    return exit;
  }
  call.output.table({{"MINION", Column::kMain},
                     {"SEEN", Column::kNumber},
                     {"HIGHSTATE", Column::kNumber},
                     {"RESULT"},
                     {"FAILING FOR", Column::kNumber},
                     {"SILENT FOR", Column::kNumber},
                     {"PENDING", Column::kNumber},
                     {"MISSED", Column::kNumber}},
                    rows);
  return exit;
}

Exit print_fleet_gauges(const Call& call) {
  using Series = std::vector<std::pair<std::string, int64_t>>;
  int64_t all = 0;
  int64_t pending = 0;
  Series failing;
  Series silent;
  Series ages;
  Series times;
  const Exit exit = call.each_row([&](Value row) {
    const std::string_view minion = row["minion"].text();
    ++all;
    pending += row["pending"].integer_or(0) > 0;
    if (row["failing_since"].is_text()) failing.emplace_back(minion, 1);
    if (is_true(row["silent"])) silent.emplace_back(minion, 1);
    if (const auto age = row["highstate"]["age"].integer()) {
      ages.emplace_back(minion, std::max<int64_t>(*age, 0));
      times.emplace_back(minion, time_of(row["highstate"]["time"]) / kSecond);
    }
  });
  Gauges gauges(call.output);
  gauges.add_time_of_writing("minions");
  gauges.add("minions", "Minions that have an accepted key or have answered.", all);
  gauges.add("minions_failing", "Minions on which a state or the last highstate fails.",
             std::ssize(failing));
  gauges.add("minions_silent", "Minions that have stopped answering.", std::ssize(silent));
  gauges.add("minions_pending", "Minions with changes pending from a dry run.", pending);
  gauges.add("minions_without_highstate", "Minions with no known highstate.",
             all - std::ssize(ages));
  gauges.add("minions_in_doubt", "1 if the store is damaged or only the spool answered.",
             exit == Exit::kFine ? 0 : 1);
  const auto add = [&](std::string_view name, std::string_view help, const Series& series) {
    for (const auto& [minion, value] : series) gauges.add(name, help, value, "minion", minion);
  };
  add("minion_failing", "1 for each minion that fails.", failing);
  add("minion_silent", "1 for each minion that is silent.", silent);
  add("minion_highstate_age_seconds", "Time since the minion's last highstate.", ages);
  add("minion_highstate_timestamp_seconds", "When the minion's last highstate ended.", times);
  return exit;
}

const Registered<Printer> kMinionsTable({{"minions"}, "table", print_minions});
const Registered<Printer> kMinionsGauges({{"minions"}, "prometheus", print_fleet_gauges});

}  // namespace
}  // namespace jobcache::cli
