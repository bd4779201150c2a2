// How the command shows a question's answer. Its options, its help, JSON and YAML follow from the
// question itself; a Printer adds a table, or another value of --out.
#pragma once

#include <functional>
#include <jobcache/ask.hpp>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"

namespace jobcache::cli {

// As ask(), of a cache or of a server.
using Asker =
    std::function<Exit(std::string_view name, std::string_view arguments, const Reply& reply)>;
Asker asker_of(Cache& cache);

// Whether the question is in order although the store has never been written.
bool may_precede_store(const Question& question, Value arguments);

// `wait` gives such a row each time it looks. It is not printed.
inline bool is_progress_row(std::string_view question, Value row) {
  return question == "wait" && row["type"].text() == "progress";
}

// One run of a question's command.
struct Call {
  using EachRow = std::function<void(Value row)>;  // The row is valid until it returns.

  // Asks the question with the user's arguments, or any other. Shows its progress and its notes.
  Exit each_row(const EachRow& each) const;
  Exit ask(std::string_view name, std::string_view arguments, const EachRow& each) const;

  const Question& question;
  const Request& request;
  Asker asker;  // A printer has no cache, since with --server there is none.
  Output& output;
};

//   const Registered<Printer> kJobsTable({{"jobs"}, "table", print_jobs});
struct Printer {
  std::vector<std::string> commands;
  std::string format;
  Exit (*print)(const Call& call);
  bool is_only_format = false;
};

// A field of a row.
inline std::string text_of(Value field) { return std::string(field.text()); }
inline std::string count_of(Value field) { return with_commas(field.integer_or(0)); }
inline Time time_of(Value field) { return parse_time(field.text()).value_or(0); }
inline bool is_true(Value field) { return field.boolean() == true; }

}  // namespace jobcache::cli
