#include "base/text.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "questions/rows.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kChangesShown = 5;

// Failures in full; of the changes, a few, on a line each.
void print_states(Output& output, const std::vector<NotableState>& states) {
  if (states.empty()) output.line({{"  no state failed or changed", Colour::kDim}});
  std::vector<std::vector<Cell>> changes;
  for (const NotableState& state : states) {
    if (state.failed) {
      print_state(output, {"failed", Colour::kRed}, state.id, state.function, state.name,
                  state.comment);
    } else {
      changes.push_back({{"  changed", Colour::kYellow},
                         {state.id},
                         {state.function, Colour::kDim},
                         {state.comment.substr(0, state.comment.find('\n'))}});
    }
  }
  const int64_t more = std::ssize(changes) - static_cast<int64_t>(kChangesShown);
  if (more > 1) changes.resize(kChangesShown);
  output.table({{""}, {"", Column::kMain}, {"", Column::kMain}, {"", Column::kMain}}, changes);
  if (more > 1) output.line({{concat("  and ", with_commas(more), " more changed"), Colour::kDim}});
}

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
    print_states(output, *group.states);
  } else if (group.value.empty()) {
    output.line({{"  (unreadable; see 'jobcache verify')", Colour::kRed}});
  }
  output.nested(Value::trusted(group.value), 2);
}

Exit run_summary(const Setup& setup, const Arguments& arguments, Output& output) {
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
          run_summary};
}

}  // namespace jobcache::cli
