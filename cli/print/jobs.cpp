#include "print/jobs.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "print/terminal.hpp"
#include "questions/result.hpp"
#include "questions/status.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kLongestCall = 60;
constexpr size_t kLongestTarget = 40;
constexpr size_t kStateIndent = 11;

std::string argument_text(Value argument) {
  if (!argument["__kwarg__"]) return " " + text_or_json(argument);
  std::string text;
  for (const auto& [name, value] : argument.entries()) {
    if (name.text() != "__kwarg__") text += concat(" ", name.text(), "=", text_or_json(value));
  }
  return text;
}

std::string counts_text(const StateCounts& states) {
  return concat(with_commas(states.failed), " failed, ", with_commas(states.changed), " changed, ",
                with_commas(states.ok), " unchanged");
}

void print_report(Output& output, const StateReport& state) {
  Cell result{"ok", Colour::kGreen};
  if (state.result == StateResult::kFailed) result = {"failed", Colour::kRed};
  if (state.result == StateResult::kChanged) {
    // Under test=True nothing has changed yet.
    const bool pending = state.fields["result"].is(Value::Type::kNil);
    result = {pending ? "pending" : "changed", Colour::kYellow};
  }
  const bool notable = state.result != StateResult::kOk;
  print_state(output, result, state.id(), state.function(), state.name(),
              notable ? state.comment() : "");
  const Value changes = state.fields["changes"];
  if (changes.size() > 0 || !changes.text().empty()) output.nested(changes, kStateIndent + 2);
}

}  // namespace

std::string age_text(Time then) {
  const Duration age = std::max<Duration>(system_time() - then, 0);
  if (age >= 2 * kDay) return concat(age / kDay, "d");
  if (age >= 2 * kHour) return concat(age / kHour, "h");
  if (age >= 2 * kMinute) return concat(age / kMinute, "m");
  return concat(age / kSecond, "s");
}

std::string call_text(const Job& job) {
  std::string text = job.functions.empty() ? "?" : join(job.functions, ",");
  const size_t room = std::max(kLongestCall, text.size());
  if (job.functions.size() == 1) {
    for (const Value argument : Value::trusted(job.arguments).items()) {
      text += argument_text(argument);
    }
  }
  return cut_to(printable(text), room);
}

std::string target_text(const Job& job) {
  return job.targets.empty() ? "?" : cut_to(printable(join(job.targets, ",")), kLongestTarget);
}

std::string outcome_text(bool succeeded, int64_t retcode) {
  return concat(succeeded ? "succeeded" : "failed",
                retcode != 0 ? concat(", retcode ", retcode) : "");
}

std::string_view withheld_text(Withheld withheld) {
  return withheld == Withheld::kTooLarge ? "(not kept: over the size limit)"
                                         : "(not kept: a rule stores only the outcome)";
}

Colour colour_of(Verdict verdict) {
  if (verdict == Verdict::kSucceeded) return Colour::kGreen;
  return verdict == Verdict::kIncomplete ? Colour::kYellow : Colour::kRed;
}

void print_heading(Output& output, const Job& job, std::optional<Verdict> verdict) {
  struct Line {
    std::vector<Column> columns;
    std::vector<Cell> cells;
    size_t width = 0;

    void add(std::string text, Colour colour, Column::Fit fit) {
      width += width_of(printable(text)) + (cells.empty() ? 0 : 2);
      columns.push_back({"", fit});
      cells.push_back({std::move(text), colour});
    }
  };
  const auto add_details = [&job](Line& line) {
    if (!job.targets.empty()) line.add("on " + target_text(job), Colour::kNone, Column::kMain);
    if (!job.user.empty()) line.add("by " + job.user, Colour::kDim, Column::kElastic);
    if (job.started > 0) line.add(age_text(job.started) + " ago", Colour::kDim, Column::kWhole);
  };
  Line first;
  first.add(job.jid, Colour::kBold, Column::kWhole);
  if (verdict) first.add(std::string(name_of(*verdict)), colour_of(*verdict), Column::kWhole);
  if (!job.functions.empty()) first.add(call_text(job), Colour::kNone, Column::kMain);

  Line last = first;
  add_details(last);
  if (isatty(STDOUT_FILENO) != 0 && last.width > terminal_width(STDOUT_FILENO)) {
    output.table(first.columns, {first.cells});
    last = {};
    last.add("", Colour::kNone, Column::kWhole);
    add_details(last);
  }
  output.table(last.columns, {last.cells});
}

void print_names(Output& output, std::vector<Cell> lead, std::span<const std::string> names,
                 size_t most_lines) {
  size_t indent = 0;
  for (const Cell& cell : lead) indent += width_of(cell.text);
  const size_t width = terminal_width(STDOUT_FILENO);
  for (size_t line = 1; !names.empty(); ++line) {
    const bool last = line == most_lines;
    const auto more = [&](size_t shown) {
      const auto left = static_cast<int64_t>(names.size() - shown);
      return last && left > 0 ? concat(" and ", with_commas(left), " more") : "";
    };
    size_t count = 1;
    size_t used = indent + width_of(printable(names[0]));
    for (; count < names.size(); ++count) {
      used += 1 + width_of(printable(names[count]));
      if (used + more(count + 1).size() > width) break;
    }
    lead.push_back({join(names.first(count), " ")});
    if (!more(count).empty()) lead.push_back({more(count), Colour::kDim});
    output.line(lead);
    if (last) return;
    lead = {{std::string(indent, ' ')}};
    names = names.subspan(count);
  }
}

Status print_introduction(Output& output, Cache& cache, const std::string& jid) {
  Status found = std::move(status(cache, {.jids = {jid}}).front());
  if (found.verdict == Verdict::kUnknown) throw Error(Error::kUnknownJob, notes_on(found).front());
  print_heading(output, found.job, found.verdict);
  print_notes(output, found);
  return found;
}

void print_state(Output& output, Cell result, const std::string& id, const std::string& function,
                 const std::string& name, std::string_view comment) {
  result.text.insert(0, "  ").resize(kStateIndent, ' ');
  output.line({result, {id}, {concat("  ", function, name != id ? " " + name : ""), Colour::kDim}});
  if (comment.empty()) return;
  for (const std::string_view line : split(comment, '\n')) {
    output.line(line.empty() ? "" : concat(std::string(kStateIndent, ' '), line));
  }
}

void print_notes(Output& output, const Status& status) {
  for (const std::string& note : notes_on(status)) output.line({{"  "}, {note, Colour::kYellow}});
}

void print_return(Output& output, const Return& answer) {
  const ResultParts parts(answer.payload);
  std::vector<Cell> heading = {{answer.minion, Colour::kBold},
                               {"  " + outcome_text(answer.succeeded, answer.retcode),
                                answer.succeeded ? Colour::kGreen : Colour::kRed}};
  if (answer.states.ok + answer.states.changed + answer.states.failed > 0) {
    heading.push_back({concat("  states: ", counts_text(answer.states)), Colour::kDim});
  }
  output.line(heading);
  if (answer.withheld != Withheld::kNo) {
    output.line({{concat("  ", withheld_text(answer.withheld)), Colour::kDim}});
    return;
  }
  for (const StateReport& state : parts.states) print_report(output, state);
  output.nested(Value::trusted(parts.rest), 2);
}

Exit listing_exit(Output& output, bool partial) {
  if (!partial) return kFine;
  output.note("jobcache: the store is unreachable: this answer is partial, from the spool alone");
  return kUnreachable;
}

}  // namespace jobcache::cli
