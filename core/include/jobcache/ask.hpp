// Every question by name, with msgpack in and out. The C API, Python, the Salt runner and the
// command all go through this table. docs/json.md describes the rows.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

// The exit statuses of the command and of the runner.
enum class Exit {
  kFine = 0,
  kFailure = 1,     // A minion or a check failed, or the job has a conflict.
  kWrongUse = 2,    // Usage, configuration or input.
  kIncomplete = 3,  // Minions are missing or not known. Outranks kFailure.
  kUnknownJid = 4,
  kUnreachable = 5,  // Of an answer: it is partial.
};

// Any argument may also be given as the text that one would type.
struct Parameter {
  enum Type {
    kFlag,
    kText,
    kTexts,      // One, or a list.
    kNames,      // A list, or one text with commas.
    kPairs,      // A map, or texts like KEY=GLOB.
    kCount,      // 0 or more.
    kDuration,   // Seconds, or text like "5m". Without a placeholder, `true` is for no end.
    kRetention,  // A duration, or "forever".
    kTime,       // An age like "2h", an ISO date, or Salt's form.
  };
  enum Use { kOption, kPositional, kRequired };  // A required one is positional too.

  std::string name;  // "older_than", which the command spells --older-than.
  Type type = kFlag;
  std::string placeholder;  // For its value in the help: "DURATION". A flag has none.
  std::string help;
  Use use = kOption;

  bool repeats() const { return type == kTexts || type == kNames || type == kPairs; }
};

// Where an answer goes. Each is called on the asking thread, and may throw to end the answer.
struct Reply {
  std::function<void(std::string_view msgpack)> row;
  // Work goes on. `total` is 0 if it is not known, and `label` empty if there is nothing to count.
  std::function<void(std::string_view label, int64_t done, int64_t total)> progress =
      [](std::string_view, int64_t, int64_t) {};
  // For a person who watches: a sentence about something that the rows tell too.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  bool detailed = false;  // Rows are for a table: they may differ from those that are promised.
};

class Request;

struct Question {
  std::string name;
  std::string summary;   // One line.
  std::string examples;  // Of the command, a line each.
  std::vector<Parameter> parameters;
  Exit (*answer)(Cache&, const Request&, const Reply&);  // Call it through ask().

  std::string command;     // Its name in the command and the runner. Without: for programs only.
  std::string runner_key;  // The key of its rows in the runner's answer. Without: not offered.
  bool one_row = false;
  bool writes = false;      // It can change the store, so the runner never offers it.
  bool needs_store = true;  // If so, the command refuses a store that was never written.
};

const std::vector<Question>& questions();

// `arguments` is a msgpack map, or empty. An argument that is nil counts as not given.
Exit ask(Cache& cache, std::string_view name, std::string_view arguments, const Reply& reply);

}  // namespace jobcache
