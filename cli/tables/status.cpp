#include <algorithm>

#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

void print_status(Output& output, Value status) {
  print_heading(output, job_in(status), status["state"].text());
  const size_t most =
      std::max({status["succeeded"].size(), status["failed"].size(), status["missing"].size(),
                status["ignored"].size(), status["changed"].size(), status["pending"].size(),
                status["conflicting"].size()});
  const size_t digits = with_commas(static_cast<int64_t>(most)).size();
  const auto print = [&](std::string_view label, Colour colour, Value list, size_t most_lines) {
    const std::vector<std::string> minions = list.texts();
    const std::string count = with_commas(std::ssize(minions));
    const std::string gap(10 - label.size() + digits - count.size(), ' ');
    print_names(output, {{concat("  ", label, gap, count), colour}, {"  "}}, minions, most_lines);
  };
  print("succeeded", Colour::kGreen, status["succeeded"], 1);
  print("failed", Colour::kRed, status["failed"], SIZE_MAX);
  print("killed", Colour::kRed, status["killed"], SIZE_MAX);
  print("missing", Colour::kYellow, status["missing"], SIZE_MAX);
  print("conflict", Colour::kRed, status["conflicting"], SIZE_MAX);
  print("changed", Colour::kYellow, status["changed"], 1);
  print("pending", Colour::kYellow, status["pending"], 1);
  print("ignored", Colour::kDim, status["ignored"], 1);
  print_notes(output, status);
  print_tree(output, status);
}

Exit print_statuses(const Call& call) {
  bool first = true;
  return call.each_row([&](Value row) {
    if (row["type"].text() == "return") {
      print_return(call.output, row);
      call.output.line("");
    } else if (row["state"].text() != "unknown") {
      if (!std::exchange(first, false)) call.output.line("");
      print_status(call.output, row);
    }
  });
}

const Registered<Printer> kStatusTable({{"status", "wait"}, "table", print_statuses});

}  // namespace
}  // namespace jobcache::cli
