#include "print/jobs.hpp"

#include <jobcache/questions.hpp>

namespace jobcache::cli {
namespace {

std::vector<Cell> job_cells(Value row) {
  const Job job = job_in(row);
  const Value counts = row["counts"];
  const int64_t failures = counts["failed"].integer_or(0);
  // The total is answered plus missing. Against the expected, a stray answer would hide a gap.
  const int64_t answered = counts["succeeded"].integer_or(0) + failures;
  const int64_t all = answered + counts["missing"].integer_or(0);
  Cell returned{
      concat(with_commas(answered), "/", counts["expected"].integer() ? with_commas(all) : "?"),
      colour_of(row["state"].text())};
  if (is_true(row["nocache"])) returned = {"nocache", Colour::kDim};
  Cell failed{failures > 0 ? with_commas(failures) : "", Colour::kRed};
  if (failures == 0 && row["state"].text() == "failed") failed.text = "conflict";
  if (is_true(row["damaged"])) failed.text = "damaged";
  return {{job.jid},          {age_text(job.started), Colour::kDim},
          {call_text(job)},   {target_text(job)},
          {author_text(job)}, std::move(returned),
          std::move(failed)};
}

Exit print_jobs(const Call& call) {
  std::vector<std::vector<Cell>> rows;
  std::string cursor;
  const bool streams = call.request.text("grep").has_value();  // A search may take long.
  const Exit exit = call.each_row([&](Value job) {
    rows.push_back(job_cells(job));
    if (streams) call.output.table(std::vector<Column>(rows.back().size()), {rows.back()});
    cursor = job["cursor"].text();
  });
  if (rows.empty()) {
    call.output.note("No jobs match.");
    return exit;
  }
  if (!streams) {
    call.output.table({{"JID"},
                       {"AGE", Column::kNumber},
                       {"FUNCTION", Column::kMain},
                       {"TARGET", Column::kElastic},
                       {"USER", Column::kElastic},
                       {"RETURNED", Column::kNumber},
                       {"FAILED", Column::kNumber}},
                      rows);
  }
  if (std::ssize(rows) == call.request.count("limit").value_or(JobsQuery().limit)) {
    call.output.note("For older jobs add --cursor " + cursor);
  }
  return exit;
}

const Registered<Printer> kJobsTable({{"jobs"}, "table", print_jobs});

}  // namespace
}  // namespace jobcache::cli
