#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

void print_active_job(Output& output, Value job) {
  print_heading(output, job_in(job));
  if (is_true(job["expected_known"])) {
    output.line(
        {{concat("  ", count_of(job["returned"]), " returned, ",
                 with_commas(static_cast<int64_t>(job["outstanding"].size())), " outstanding"),
          Colour::kDim}});
  } else {
    output.line({{"  no returns, and it is not known which minions should answer", Colour::kDim}});
  }

  std::vector<std::vector<Cell>> seen;
  std::vector<std::string> not_running;
  std::vector<std::string> silent;
  for (const Value minion : job["outstanding"].items()) {
    const bool running = minion["state"].text() == "running";
    if (const Time last_seen = time_of(minion["last_seen"])) {
      seen.push_back(
          {{running ? "  running    " : "  not running", running ? Colour::kGreen : Colour::kRed},
           {text_of(minion["minion"])},
           {concat("pid ", minion["pid"].integer_or(0))},
           {concat("last seen ", age_text(last_seen), " ago"), Colour::kDim}});
    } else if (running) {
      seen.push_back({{"  running    ", Colour::kGreen}, {text_of(minion["minion"])}});
    } else {
      (minion["state"].text() == "silent" ? silent : not_running)
          .push_back(text_of(minion["minion"]));
    }
  }
  output.table({{""}, {""}, {""}, {""}}, seen);
  print_names(output, {{"  not running  ", Colour::kRed}}, not_running);
  print_names(output, {{"  silent       ", Colour::kYellow}}, silent);
}

Exit print_active(const Call& call) {
  int64_t count = 0;
  const Exit exit = call.each_row([&](Value job) {
    if (count++ > 0) call.output.line("");
    print_active_job(call.output, job);
  });
  if (count == 0) call.output.note("No job lacks returns.");
  return exit;
}

const Registered<Printer> kActiveTable({{"active"}, "table", print_active});

}  // namespace
}  // namespace jobcache::cli
