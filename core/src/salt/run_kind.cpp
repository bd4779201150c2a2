#include "salt/run_kind.hpp"

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kStateRuns[] = {"state.apply",  "state.highstate", "state.sls",
                                           "state.sls_id", "state.single",    "state.top",
                                           "state.high",   "state.template",  "state.test"};

constexpr std::string_view kRunKindNames[] = {"unknown", "other", "highstate", "sls",
                                              "dry",     "show",  "refused"};

// Salt passes named arguments in a map, or as "name=value".
struct StateArguments {
  bool names_sls = false;
  bool dry = false;
  std::string left_out;

  explicit StateArguments(Value arguments) {
    bool met_flag = false;
    for (const Value argument : arguments.items()) {
      const std::string_view text = argument.text();
      if (argument.is(Value::Type::kMap)) {
        for (const auto& [name, value] : argument.entries()) named(name.text(), value);
      } else if (const size_t equals = text.find('='); equals != std::string_view::npos) {
        named(text.substr(0, equals), text.substr(equals + 1));
      } else if (const auto flag = argument.boolean()) {
        // In every state function the first flag is `test`.
        if (!std::exchange(met_flag, true)) dry = dry || *flag;
      } else if (!argument.is(Value::Type::kNil)) {
        names_sls = true;
      }
    }
  }

  void named(std::string_view name, Value value) {
    constexpr std::string_view kTelling[] = {"mods", "test", "mock", "exclude", "whitelist"};
    if (std::ranges::count(kTelling, name) > 0) named(name, text_or_json(value));
  }

  void named(std::string_view name, std::string_view value) {
    const bool names_some = !value.empty() && value != "null" && value != "[]";
    if (name == "mods") names_sls = names_some;
    if (names_some && (name == "exclude" || name == "whitelist")) {
      left_out += concat(name, "=", value, " ");
    }
    if (name == "test" || name == "mock") {
      dry = dry || value == "true" || value == "True" || value == "yes" || value == "1";
    }
  }
};

RunKind kind_of_call(std::string_view function, Value arguments) {
  const bool orchestrates = is_orchestration(function);
  if (function.starts_with("state.show_") || (orchestrates && function.ends_with("_show_sls"))) {
    return RunKind::kShow;
  }
  if (!orchestrates && !runs_states(function)) return RunKind::kOther;
  const StateArguments given(arguments);
  if (given.dry || function == "state.test") return RunKind::kDry;
  if (orchestrates) return RunKind::kOther;
  const bool whole =
      function == "state.highstate" || (function == "state.apply" && !given.names_sls);
  return whole ? RunKind::kHighstate : RunKind::kSls;
}

}  // namespace

bool runs_states(std::string_view function) {
  return std::ranges::find(kStateRuns, function) != std::end(kStateRuns);
}

bool is_orchestration(std::string_view function) {
  return function.starts_with("runner.state.orch") || function == "runner.state.sls" ||
         function == "state.orchestrate";
}

RunKind kind_asked(std::span<const std::string> functions, Value arguments) {
  if (functions.size() == 1) return kind_of_call(functions[0], arguments);
  auto own = arguments.items();
  for (const std::string& function : functions) {
    const bool given = own != own.end();
    const RunKind kind = kind_of_call(function, given ? *own : Value());
    if (kind != RunKind::kOther) return kind;
    if (given) ++own;
  }
  return RunKind::kOther;
}

std::string states_left_out(std::span<const std::string> functions, Value arguments) {
  if (functions.size() == 1) return StateArguments(arguments).left_out;
  std::string left_out;
  for (const Value own : arguments.items()) left_out += StateArguments(own).left_out;
  return left_out;
}

RunKind kind_within(RunKind of_job, const Return& answer) {
  if (answer.kind == RunKind::kUnknown) {
    return answer.withheld == Withheld::kNo ? answer.kind : of_job;
  }
  const bool applied = answer.kind == RunKind::kHighstate || answer.kind == RunKind::kSls;
  return applied && (of_job == RunKind::kSls || of_job == RunKind::kDry) ? of_job : answer.kind;
}

std::string_view name_of(RunKind kind) {
  const auto number = static_cast<size_t>(kind);
  return kRunKindNames[number < std::size(kRunKindNames) ? number : 0];
}

RunKind kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kRunKindNames, name);
  return static_cast<RunKind>(found == std::end(kRunKindNames) ? 0 : found - kRunKindNames);
}

}  // namespace jobcache
