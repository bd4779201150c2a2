#include <algorithm>

#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

Exit print_arguments(const Call& call, const std::string& jid) {
  MapPacker question;
  question["jid"].text(jid);
  question["arguments"].boolean(true);
  return call.ask("returns", question.take(), [&](Value row) {
    call.output.line({{"arguments", Colour::kBold}});
    call.output.nested(row["arguments"], 2);
  });
}

// Of the whole job, failures first. Of named minions, it reads no other return.
Exit print_returns(const Call& call) {
  const std::string jid = *call.request.text("jid");
  if (call.request.flag("arguments")) return print_arguments(call, jid);
  const auto print = [&](Value answer) {
    call.output.line("");
    print_return(call.output, answer);
  };
  if (call.request["minions"]) {
    MapPacker arguments;
    arguments["jid"].text(jid);
    call.ask("job", arguments.take(), [&](Value job) { print_heading(call.output, job_in(job)); });
    return call.each_row(print);
  }
  const std::string bytes = print_introduction(call, jid);
  const Value status = Value::trusted(bytes);
  Exit exit = exit_of_listing(is_true(status["partial"]));
  if (is_true(status["arguments_cut"])) print_arguments(call, jid);
  const std::vector<std::string> killed = status["killed"].texts();
  for (const Value list : {status["failed"], status["succeeded"]}) {
    std::vector<std::string> minions;
    std::ranges::set_difference(list.texts(), killed, std::back_inserter(minions));
    MapPacker arguments;
    arguments["jid"].text(jid);
    arguments["minions"].texts(minions);
    if (!minions.empty()) exit = std::max(exit, call.ask("returns", arguments.take(), print));
  }
  if (!killed.empty() || status["missing"].size() > 0) call.output.line("");
  print_names(call.output, {{"killed   ", Colour::kRed}}, killed);
  print_names(call.output, {{"missing  ", Colour::kYellow}}, status["missing"].texts());
  return exit;
}

const Registered<Printer> kShowTable({{"show"}, "table", print_returns});

}  // namespace
}  // namespace jobcache::cli
