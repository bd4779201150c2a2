// status and wait: the two commands whose exit status judges a job.
#include "questions/status.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "questions/filter.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

std::vector<Parameter> status_parameters() {
  return {
      {"JID", "", "A job; several cover a batch run", true, true},
      {"--expect", "ID,...", "Minions that should answer too, in one of the jobs", true},
      {"--ignore", "GLOB,...", "Minions that do not count", true},
  };
}

StatusQuery query_from(const Arguments& arguments) {
  return {arguments.texts("JID"), split_at_commas(arguments.texts("--expect")),
          split_at_commas(arguments.texts("--ignore"))};
}

void print_status(Output& output, const Status& status) {
  print_heading(output, status.job, status.verdict);
  const size_t most = std::max({status.succeeded.size(), status.failed.size(),
                                status.missing.size(), status.ignored.size()});
  const size_t digits = with_commas(static_cast<int64_t>(most)).size();
  const auto print = [&](std::string_view label, Colour colour,
                         const std::vector<std::string>& minions, size_t most_lines) {
    const std::string count = with_commas(std::ssize(minions));
    const std::string gap(10 - label.size() + digits - count.size(), ' ');
    print_names(output, {{concat("  ", label, gap, count), colour}, {"  "}}, minions, most_lines);
  };
  print("succeeded", Colour::kGreen, status.succeeded, 1);
  print("failed", Colour::kRed, status.failed, SIZE_MAX);
  print("missing", Colour::kYellow, status.missing, SIZE_MAX);
  print("conflict", Colour::kRed, status.conflicting, SIZE_MAX);
  print("ignored", Colour::kDim, status.ignored, 1);
  if (status.verdict != Verdict::kUnknown) print_notes(output, status);
}

Exit report(Output& output, const std::vector<Status>& statuses) {
  Verdict worst = Verdict::kSucceeded;
  for (const Status& status : statuses) {
    worst = std::max(worst, status.verdict);
    if (!output.for_people()) {
      output.row(row_of(status));
    } else if (status.verdict != Verdict::kUnknown) {
      if (&status != &statuses.front()) output.line("");
      print_status(output, status);
    }
    if (status.verdict == Verdict::kUnknown) output.note("jobcache: " + notes_on(status).front());
  }
  listing_exit(output, worst == Verdict::kUnreachable);
  return static_cast<Exit>(worst);
}

Exit run_status(const Setup& setup, const Arguments& arguments, Output& output) {
  Cache cache(setup.options());
  return report(output, status(cache, query_from(arguments)));
}

Exit run_wait(const Setup& setup, const Arguments& arguments, Output& output) {
  Patience patience{.timeout = arguments.duration("--timeout")};
  patience.grace = arguments.duration("--grace").value_or(patience.grace);
  patience.settle = arguments.duration("--settle").value_or(patience.settle);
  bool outage = false;
  patience.on_poll = [&](const Progress& progress) {
    output.flush();
    if (!outage && !progress.outage.empty()) {
      output.note(concat("jobcache: ", progress.outage, "; still waiting"));
    }
    outage = !progress.outage.empty();
    output.progress("Returned", progress.returned, progress.expected);
  };
  if (arguments.has("--returns")) {
    patience.on_return = [&](const Return& answer) {
      if (!output.for_people()) return output.row(return_row(answer));
      print_return(output, answer);
      output.line("");
    };
  }
  Options options = setup.options();
  options.must_exist = false;  // The awaited job may be the store's first.
  Cache cache(std::move(options));

  const std::vector<Status> statuses = wait(cache, query_from(arguments), patience);
  const Exit exit = report(output, statuses);
  int64_t missing = 0;
  for (const Status& status : statuses) missing += status.nocache ? 0 : std::ssize(status.missing);
  if (missing > 0)
    output.note(concat("jobcache: timed out with ", with_commas(missing), " missing"));
  return exit;
}

}  // namespace

Command status_command() {
  return {"status", "Tell who succeeded, who failed and who is missing",
          "jobcache status 20261225084408832090\n"
          "jobcache status deploy-42 --expect web07 --ignore 'lab*'\n"
          "jobcache status deploy-42 --out json | jq -r '.failed[]'",
          status_parameters(), run_status};
}

Command wait_command() {
  std::vector<Parameter> parameters = status_parameters();
  parameters.insert(parameters.end(),
                    {{"--timeout", "DURATION", "Give up after this long (default: never)"},
                     {"--grace", "DURATION", "How long a job may take to appear (default: 10s)"},
                     {"--settle", "DURATION", "End only when no minion was added for this long"},
                     {"--returns", "", "Print each return as it arrives"}});
  return {"wait", "Wait until every expected minion has returned, then tell the status",
          "jobcache wait deploy-42 --timeout 10m\n"
          "jobcache wait deploy-42 --returns --settle 15s",
          std::move(parameters), run_wait};
}

}  // namespace jobcache::cli
