#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "job_filter.hpp"
#include "print/jobs.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

void print_active(Output& output, const ActiveJob& job) {
  print_heading(output, job.job, std::nullopt);
  if (job.expected_known) {
    output.line({{concat("  ", with_commas(job.returned), " returned, ",
                         with_commas(std::ssize(job.outstanding)), " outstanding"),
                  Colour::kDim}});
  } else {
    output.line({{"  no returns, and it is not known which minions should answer", Colour::kDim}});
  }

  std::vector<std::vector<Cell>> seen;
  std::vector<std::string> not_running;
  std::vector<std::string> silent;
  for (const Outstanding& minion : job.outstanding) {
    const bool running = minion.state == Outstanding::State::kRunning;
    if (minion.last_seen) {
      seen.push_back(
          {{running ? "  running    " : "  not running", running ? Colour::kGreen : Colour::kRed},
           {minion.minion},
           {concat("pid ", minion.pid)},
           {concat("last seen ", age_text(*minion.last_seen), " ago"), Colour::kDim}});
    } else {
      (minion.state == Outstanding::State::kSilent ? silent : not_running).push_back(minion.minion);
    }
  }
  output.table({{""}, {""}, {""}, {""}}, seen);
  print_names(output, {{"  not running  ", Colour::kRed}}, not_running);
  print_names(output, {{"  silent       ", Colour::kYellow}}, silent);
}

Exit run_active(const Setup& setup, const Arguments& arguments, Output& output) {
  const JobFilter filter = job_filter_from(arguments, system_time());
  Cache cache(setup.options());
  int64_t count = 0;
  const bool partial = active(cache, filter, [&](const ActiveJob& job) {
    if (!output.for_people()) return output.row(row_of(job));
    if (count++ > 0) output.line("");
    print_active(output, job);
  });
  if (output.for_people() && count == 0) output.note("No job lacks returns.");
  return listing_exit(output, partial);
}

}  // namespace

Command active_command() {
  std::vector<Parameter> parameters = job_filter_parameters();
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.name == "--failed" || parameter.name == "--incomplete";
  });
  return {"active", "List the jobs that still lack returns, with every outstanding minion",
          "jobcache active --since 1h\n"
          "jobcache active --function 'state.*' --out json",
          std::move(parameters), run_active};
}

}  // namespace jobcache::cli
