#include <set>

#include "base/text.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

void print(Output& output, const Return& answer) {
  if (!output.for_people()) return output.row(return_row(answer));
  output.line("");
  print_return(output, answer);
}

Exit show_all(Cache& cache, const std::string& jid, Output& output) {
  const auto each = [&](const Return& answer) { print(output, answer); };
  if (!output.for_people()) return listing_exit(output, cache.returns(jid, {}, each));

  const Status status = print_introduction(output, cache, jid);
  bool partial = status.partial;
  for (const std::vector<std::string>* minions : {&status.failed, &status.succeeded}) {
    if (!minions->empty()) partial |= cache.returns(jid, *minions, each);
  }
  if (!status.missing.empty()) output.line("");
  print_names(output, {{"missing  ", Colour::kYellow}}, status.missing);
  return listing_exit(output, partial);
}

// Reads no other minion's return, however large the job.
Exit show_some(Cache& cache, const std::string& jid, const std::vector<std::string>& minions,
               Output& output) {
  if (output.for_people()) {
    if (const auto load = cache.load(jid)) print_heading(output, load->job, std::nullopt);
  }
  std::set<std::string> absent(minions.begin(), minions.end());
  const bool partial = cache.returns(jid, {absent.begin(), absent.end()}, [&](Return& answer) {
    absent.erase(answer.minion);
    print(output, answer);
  });
  if (partial) return listing_exit(output, partial);
  for (const std::string& minion : absent) {
    output.note(
        concat("jobcache: job ", in_quotes(jid), " has no return from ", in_quotes(minion)));
  }
  return absent.empty() ? kFine : kIncomplete;
}

Exit run_show(const Setup& setup, const Arguments& arguments, Output& output) {
  const std::string jid = *arguments.text("JID");
  const std::vector<std::string> minions = arguments.texts("MINION");
  Cache cache(setup.options());
  return minions.empty() ? show_all(cache, jid, output) : show_some(cache, jid, minions, output);
}

}  // namespace

Command show_command() {
  return {
      "show",
      "Print a job's returns, failures first",
      "jobcache show 20261225084420151201\n"
      "jobcache show deploy-42 web01 --out json | jq .return",
      {{"JID", "", "The job", false, true}, {"MINION", "", "Only these minions' returns", true}},
      run_show};
}

}  // namespace jobcache::cli
