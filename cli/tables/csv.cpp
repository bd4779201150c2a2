// Any listing's JSON rows as CSV: a column for each key.
#include <algorithm>
#include <map>

#include "base/json.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

using KeyPath = std::vector<std::string>;

// The maps whose keys are ours get a column for each. They are listed because the header is written
// before a row may show them all. Any other map is a minion's, and stays in one cell.
void add_csv_columns(KeyPath path, Value first, std::vector<KeyPath>& columns) {
  static const std::map<std::string, std::vector<std::string>> kInnerKeys = {
      {"counts", {"expected", "succeeded", "failed", "missing"}},
      {"states", {"ok", "changed", "failed", "pending"}},
      {"highstate", {"jid", "time", "succeeded", "retcode", "states"}},
      {"before", {"jid", "result", "comment", "changes"}},
      {"after", {"jid", "result", "comment", "changes"}}};
  const auto inner = kInnerKeys.find(path.back());
  const bool is_list = path == KeyPath{"states"} && !first.is(Value::Type::kMap);  // In `summary`.
  if (inner == kInnerKeys.end() || is_list) return columns.push_back(std::move(path));
  for (const std::string& key : inner->second) {
    path.push_back(key);
    add_csv_columns(path, first[key], columns);
    path.pop_back();
  }
}

bool is_list_of_words(Value value) {
  for (const Value item : value.items()) {
    if (!item.is_text() || item.text().empty() || item.text().find(' ') != std::string::npos) {
      return false;
    }
  }
  return value.is(Value::Type::kArray);
}

bool starts_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  constexpr std::string_view kSigns[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(kSigns, [text](auto sign) { return text.starts_with(sign); });
}

std::string csv_cell(Value value) {
  if (value.number()) {
    if (std::string digits = to_json(value); !digits.starts_with('{')) return digits;  // Not NaN.
  }
  const std::string text =
      printable(is_list_of_words(value) ? join(value.texts(), " ") : text_or_json(value));
  std::string cell;
  for (size_t i = 0; i < text.size(); ++i) {
    // In many countries a spreadsheet starts a cell at a semicolon, whatever our quotes say.
    const bool may_start_cell = i == 0 || text[i - 1] == ';';
    if (may_start_cell && starts_formula(std::string_view(text).substr(i))) cell += '\'';
    cell.append(text[i] == '"' ? 2 : 1, text[i]);
  }
  return cell.find_first_of(",;\" ") == std::string::npos ? cell : concat("\"", cell, "\"");
}

// Without these rows, a sheet of a job's returns would pass for a success.
Exit each_missing_minion(const Call& call, const Call::EachRow& each) {
  MapPacker arguments;
  arguments["jids"].text(*call.request.text("jid"));
  Exit exit = kFine;
  call.ask("status", arguments.take(), [&](Value status) {
    exit = exit_of_listing(is_true(status["partial"]));
    for (const Value minion : status["missing"].items()) {
      MapPacker row;
      row["type"].string("missing");
      row["jid"].value(status["jid"]);
      row["minion"].value(minion);
      row["succeeded"].boolean(false);
      const std::string bytes = row.take();
      each(Value::trusted(bytes));
    }
  });
  return exit;
}

Exit print_csv(const Call& call) {
  std::vector<KeyPath> columns;
  const auto print_line = [&](const auto& cell_of) {
    std::vector<std::string> cells;
    std::ranges::transform(columns, std::back_inserter(cells), cell_of);
    call.output.verbatim(join(cells, ",") + "\n");
  };
  const auto print_row = [&](Value row) {
    if (columns.empty()) {
      for (const auto& [key, value] : row.entries())
        add_csv_columns({text_of(key)}, value, columns);
      print_line([](const KeyPath& path) { return join(path, "."); });
    }
    print_line([row](const KeyPath& path) {
      Value value = row;
      for (const std::string& key : path) value = value[key];
      return csv_cell(value);
    });
  };
  const Exit exit = call.each_row(print_row);
  if (call.question.command != "show" || call.request["minions"]) return exit;
  return std::max(exit, each_missing_minion(call, print_row));
}

const Registered<Printer> kCsv({{"active", "diff", "events", "history", "jobs", "latest", "minions",
                                 "show", "states", "summary"},
                                "csv",
                                print_csv});

}  // namespace
}  // namespace jobcache::cli
