#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kChangesShown = 5;

// Failures in full; of the changes, a few, on a line each.
void print_states(Output& output, Value states) {
  if (states.size() == 0) output.line({{"  no state failed or changed", Colour::kDim}});
  std::vector<std::vector<Cell>> changes;
  for (const Value state : states.items()) {
    const std::string comment = text_of(state["comment"]);
    if (state["result"].text() == "failed") {
      print_state(output, state);
    } else {
      changes.push_back({{"  " + text_of(state["result"]), Colour::kYellow},
                         {text_of(state["id"])},
                         {text_of(state["function"]), Colour::kDim},
                         {comment.substr(0, comment.find('\n'))}});
    }
  }
  const std::string kind = changes.empty() ? "" : changes.back().front().text.substr(2);
  const int64_t more = std::ssize(changes) - static_cast<int64_t>(kChangesShown);
  if (more > 1) changes.resize(kChangesShown);
  output.table({{""}, {"", Column::kMain}, {"", Column::kMain}, {"", Column::kMain}}, changes);
  if (more > 1) output.line({{concat("  and ", with_commas(more), " more ", kind), Colour::kDim}});
}

void print_group(Output& output, Value group) {
  const bool succeeded = group["outcome"].text() == "succeeded";
  const bool missing = group["outcome"].text() == "missing";
  const bool absent = missing || group["outcome"].text() == "killed";
  const Colour colour = succeeded ? Colour::kGreen : missing ? Colour::kYellow : Colour::kRed;
  const std::string outcome =
      absent ? text_of(group["outcome"]) : outcome_text(succeeded, group["retcode"]);
  output.line("");
  print_names(output, {{concat(count_of(group["count"]), " ", outcome), colour}, {"  "}},
              group["minions"].texts(), succeeded ? 1 : 3);
  if (absent || print_withheld(output, group)) return;

  if (group["states"].is(Value::Type::kArray)) {
    print_states(output, group["states"]);
  } else if (group["left_out"].integer()) {
    const std::string size = size_text(group["left_out"].integer_or(0));
    output.line(
        {{concat("  (", size, ", too large for a summary; see 'jobcache show')"), Colour::kDim}});
  } else if (!group["return"]) {
    output.line({{"  (unreadable; see 'jobcache verify')", Colour::kRed}});
  }
  output.nested(group["return"], 2);
}

Exit print_summary(const Call& call) {
  print_introduction(call, *call.request.text("jid"));
  std::string last_job;
  return call.each_row([&](Value group) {
    const std::string jid = text_of(group["jid"]);
    if (group["step"].is_text() && std::exchange(last_job, jid) != jid) {
      call.output.line("");
      call.output.line({{concat("Step ", group["step"].text(), ", job ", jid), Colour::kBold}});
    }
    print_group(call.output, group);
  });
}

const Registered<Printer> kSummaryTable({{"summary"}, "table", print_summary});

}  // namespace
}  // namespace jobcache::cli
