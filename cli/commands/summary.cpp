#include "base/text.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

void print_group(Output& output, const ResultGroup& group) {
  const bool succeeded = group.outcome == ResultGroup::Outcome::kSucceeded;
  const bool missing = group.outcome == ResultGroup::Outcome::kMissing;
  const Colour colour = succeeded ? Colour::kGreen : missing ? Colour::kYellow : Colour::kRed;
  const std::string outcome = missing ? "missing" : outcome_text(succeeded, group.retcode);
  output.line("");
  print_names(output,
              {{concat(with_commas(std::ssize(group.minions)), " ", outcome), colour}, {"  "}},
              group.minions, succeeded ? 1 : 3);
  if (missing) return;

  if (group.withheld != Withheld::kNo) {
    output.line({{concat("  ", withheld_text(group.withheld)), Colour::kDim}});
  } else if (group.states) {
    if (group.states->empty()) output.line({{"  no state failed or changed", Colour::kDim}});
    for (const NotableState& state : *group.states) {
      print_state(output,
                  state.failed ? Cell{"failed", Colour::kRed} : Cell{"changed", Colour::kYellow},
                  state.id, state.function, state.name, state.comment);
    }
  } else if (group.value.empty()) {
    output.line({{"  (unreadable; see 'jobcache verify')", Colour::kRed}});
  }
  output.nested(Value::trusted(group.value), 2);
}

Exit run(const Setup& setup, const Arguments& arguments, Output& output) {
  const std::string jid = *arguments.text("JID");
  Cache cache(setup.options());
  if (output.for_people()) print_introduction(output, cache, jid);
  return listing_exit(output, summary(cache, jid, [&](const ResultGroup& group) {
                        if (!output.for_people()) return output.row(row_of(jid, group));
                        print_group(output, group);
                      }));
}

}  // namespace

Command summary_command() {
  return {"summary",
          "Group a job's minions by identical result",
          "jobcache summary 20261225084420151201\n"
          "jobcache summary deploy-42 --out json | jq '{count, return}'",
          {{"JID", "", "The job", false, true}},
          run};
}

}  // namespace jobcache::cli
