#include "print/jobs.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "job_filter.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

std::vector<Cell> cells_of(const ListedJob& listed) {
  const Job& job = listed.job;
  // Not out of the expected: a minion that nobody expected would hide a missing one.
  const int64_t answered = listed.succeeded + listed.failed;
  Cell returned{concat(with_commas(answered), "/",
                       listed.expected ? with_commas(answered + listed.missing) : "?"),
                colour_of(listed.verdict)};
  if (listed.nocache) returned = {"nocache", Colour::kDim};
  Cell failed{listed.failed > 0 ? with_commas(listed.failed) : "", Colour::kRed};
  if (listed.failed == 0 && listed.verdict == Verdict::kFailed) failed.text = "conflict";
  return {{job.jid},        {age_text(job.started), Colour::kDim},
          {call_text(job)}, {target_text(job)},
          {job.user},       std::move(returned),
          std::move(failed)};
}

Exit run_jobs(const Setup& setup, const Arguments& arguments, Output& output) {
  JobsQuery query{.filter = job_filter_from(arguments, system_time()),
                  .cursor = arguments.text("--cursor").value_or("")};
  query.limit = arguments.count("--limit").value_or(query.limit);
  Cache cache(setup.options());

  std::vector<std::vector<Cell>> rows;
  std::string cursor;
  const bool partial = jobs(cache, query, [&](const ListedJob& job) {
    if (!output.for_people()) return output.row(row_of(job));
    rows.push_back(cells_of(job));
    cursor = job.cursor;
  });
  if (!rows.empty()) {
    output.table({{"JID"},
                  {"AGE", Column::kNumber},
                  {"FUNCTION", Column::kMain},
                  {"TARGET", Column::kElastic},
                  {"USER", Column::kElastic},
                  {"RETURNED", Column::kNumber},
                  {"FAILED", Column::kNumber}},
                 rows);
    if (std::ssize(rows) == query.limit) output.note("For older jobs add --cursor " + cursor);
  } else if (output.for_people()) {
    output.note("No jobs match.");
  }
  return listing_exit(output, partial);
}

}  // namespace

Command jobs_command() {
  std::vector<Parameter> parameters = job_filter_parameters();
  parameters.push_back({"--limit", "COUNT", "At most this many (default: 50; 0 for no limit)"});
  parameters.push_back({"--cursor", "CURSOR", "Go on after the page that gave this cursor"});
  return {"jobs", "List jobs, newest first",
          "jobcache jobs --function 'state.*' --failed --since 2h\n"
          "jobcache jobs --minion web01 --limit 10\n"
          "jobcache jobs --metadata ticket=CHG-1042 --out json",
          std::move(parameters), run_jobs};
}

}  // namespace jobcache::cli
