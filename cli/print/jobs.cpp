#include "print/jobs.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "print/terminal.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kLongestCall = 60;
constexpr size_t kLongestTarget = 40;
constexpr size_t kStateIndent = 11;
constexpr size_t kMostSlicesShown = 12;

std::string argument_text(Value argument) {
  if (argument["orchestration_jid"] && argument.size() == 1) return {};  // Salt adds it.
  if (!argument["__kwarg__"]) return " " + text_or_json(argument);
  std::string text;
  for (const auto& [name, value] : argument.entries()) {
    if (name.text() != "__kwarg__") text += concat(" ", name.text(), "=", text_or_json(value));
  }
  return text;
}

void add_branches(Value run, const std::string& indent, std::vector<std::vector<Cell>>& rows) {
  const bool crowded = run["run"].text() == "batch" && run["jobs"].size() > kMostSlicesShown;
  int64_t hidden = 0;
  for (const Value branch : run["jobs"].items()) {
    const std::string state = text_of(branch["state"]);
    if (crowded && state == "succeeded") {
      ++hidden;
      continue;
    }
    const Job job = job_in(branch);
    std::vector<std::string> remarks;
    for (const std::string_view list : {"failed", "missing"}) {
      if (branch[list].size() == 0) continue;
      remarks.push_back(
          cut_to(concat(list, ": ", printable(join(branch[list].texts(), " "))), kLongestTarget));
    }
    std::ranges::move(branch["notes"].texts(), std::back_inserter(remarks));
    rows.push_back({{indent + job.jid},
                    {state, colour_of(state)},
                    {text_of(branch["step"])},
                    {call_text(job)},
                    {"on " + target_text(job), Colour::kDim},
                    {join(remarks, "; "), Colour::kYellow}});
    add_branches(branch, indent + "  ", rows);
  }
  if (hidden > 0)
    rows.push_back(
        {{concat(indent, with_commas(hidden), " slices")}, {"succeeded", Colour::kGreen}});
}

}  // namespace

void print_tree(Output& output, Value run) {
  std::vector<std::vector<Cell>> rows;
  add_branches(run, "  ", rows);
  if (rows.empty()) return;
  output.line("");
  output.table({{}, {}, {"", Column::kElastic}, {"", Column::kElastic}, {"", Column::kElastic}, {}},
               rows);
}

Job job_in(Value row) {
  return {.jid = text_of(row["jid"]),
          .started = time_of(row["started"]),
          .functions = row["functions"].texts(),
          .targets = row["targets"].texts(),
          .user = text_of(row["user"]),
          .arguments = std::string(row["arguments"].bytes()),
          .schedule = text_of(row["schedule"]),
          .arguments_cut = is_true(row["arguments_cut"])};
}

bool has_states(Value answer) {
  for (const auto& [name, count] : answer["states"].entries()) {
    if (count.integer() > 0) return true;
  }
  return false;
}

std::vector<Value> jobs_with_returns(Value status) {
  std::vector<Value> jobs;
  // A batch with slices bears the jid of the ping that opened it.
  const bool sliced = status["run"].text() == "batch" && status["jobs"].size() > 0;
  if (!sliced && status["started"].is_text()) jobs.push_back(status);
  for (const Value job : status["jobs"].items()) {
    std::ranges::move(jobs_with_returns(job), std::back_inserter(jobs));
  }
  return jobs;
}

std::string age_text(Time then) {
  const Duration age = std::max<Duration>(system_time() - then, 0);
  if (age >= 2 * kDay) return concat(age / kDay, "d");
  if (age >= 2 * kHour) return concat(age / kHour, "h");
  if (age >= 2 * kMinute) return concat(age / kMinute, "m");
  return concat(age / kSecond, "s");
}

std::string milliseconds_text(Value number) {
  return with_commas(std::llround(std::min(number.number().value_or(0), 1e15))) + " ms";
}

std::string call_text(const Job& job) {
  std::string text = job.functions.empty() ? "?" : join(job.functions, ",");
  const size_t room = std::max(kLongestCall, text.size());
  if (job.functions.size() == 1) {
    for (const Value argument : Value::trusted(job.arguments).items()) {
      text += argument_text(argument);
    }
  }
  return cut_to(printable(text), room) + (job.arguments_cut ? " [arguments cut]" : "");
}

std::string target_text(const Job& job) {
  return job.targets.empty() ? "?" : cut_to(printable(join(job.targets, ",")), kLongestTarget);
}

std::string author_text(const Job& job) {
  return job.schedule.empty() ? job.user : "schedule " + job.schedule;
}

std::string outcome_text(bool succeeded, Value retcode) {
  return concat(succeeded ? "succeeded" : "failed",
                retcode.integer_or(0) != 0 ? ", retcode " + to_json(retcode) : "");
}

Colour colour_of(std::string_view state) {
  if (state == "succeeded" || state == "ok") return Colour::kGreen;
  const bool open = state == "incomplete" || state == "changed" || state == "pending";
  return open ? Colour::kYellow : Colour::kRed;
}

void print_heading(Output& output, const Job& job, std::string_view state) {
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
    if (const std::string by = author_text(job); !by.empty())
      line.add("by " + by, Colour::kDim, Column::kElastic);
    if (job.started > 0) line.add(age_text(job.started) + " ago", Colour::kDim, Column::kWhole);
  };
  Line first;
  first.add(job.jid, Colour::kBold, Column::kWhole);
  if (!state.empty()) first.add(std::string(state), colour_of(state), Column::kWhole);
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

std::string print_introduction(const Call& call, const std::string& jid) {
  MapPacker arguments;
  arguments["jids"].text(jid);
  arguments["run"].boolean(call.request.flag("run"));
  std::string row;
  call.ask("status", arguments.take(), [&](Value status) {
    if (status["state"].text() == "unknown")
      throw Error(Error::kUnknownJob, status["notes"].texts().front());
    print_heading(call.output, job_in(status), status["state"].text());
    print_notes(call.output, status);
    print_tree(call.output, status);
    row = status.bytes();
  });
  return row;
}

void print_state(Output& output, Value state) {
  const std::string id = text_of(state["id"]);
  const std::string name = text_of(state["name"]);
  const std::string_view result = state["result"].text();
  Cell lead{concat("  ", result), colour_of(result)};
  lead.text.resize(kStateIndent, ' ');
  std::string details = concat("  ", state["function"].text(), name != id ? " " + name : "");
  if (const auto sls = state["sls"].text(); !sls.empty()) details += concat("  in ", sls);
  if (state["duration"]) details += "  " + milliseconds_text(state["duration"]);
  output.line({lead, {id}, {details, Colour::kDim}});
  for (const std::string_view line : split(result == "ok" ? "" : state["comment"].text(), '\n')) {
    output.line(line.empty() ? "" : concat(std::string(kStateIndent, ' '), line));
  }
  if (state["stderr"]) output.nested(state["stderr"], kStateIndent + 2);  // Only in a summary.
  const Value changes = (state["fields"] ? state["fields"] : state)["changes"];
  if (changes.size() > 0 || !changes.text().empty()) output.nested(changes, kStateIndent + 2);
}

void print_notes(Output& output, Value status) {
  for (const std::string& note : status["notes"].texts())
    output.line({{"  "}, {note, Colour::kYellow}});
}

void print_return(Output& output, Value answer) {
  const bool succeeded = is_true(answer["succeeded"]);
  std::vector<Cell> heading = {{text_of(answer["minion"]), Colour::kBold},
                               {"  " + outcome_text(succeeded, answer["retcode"]),
                                succeeded ? Colour::kGreen : Colour::kRed}};
  if (const Value states = answer["states"]; has_states(answer)) {
    const std::string pending = states["pending"] ? count_of(states["pending"]) + " pending, " : "";
    heading.push_back(
        {concat("  states: ", count_of(states["failed"]), " failed, ", count_of(states["changed"]),
                " changed, ", pending, count_of(states["ok"]), " unchanged"),
         Colour::kDim});
  }
  output.line(heading);
  if (print_withheld(output, answer)) return;
  for (const Value state : answer["reports"].items()) print_state(output, state);
  output.nested(answer["rest"], 2);
}

bool print_withheld(Output& output, Value answer) {
  const std::string_view why = answer["withheld"].text();
  if (why.empty()) return false;
  output.line({{why == "too-large" ? "  (not kept: over the size limit)"
                                   : "  (not kept: a rule stores only the outcome)",
                Colour::kDim}});
  return true;
}

}  // namespace jobcache::cli
