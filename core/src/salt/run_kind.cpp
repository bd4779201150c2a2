#include "salt/run_kind.hpp"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/hash.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kStateRuns[] = {"apply",        "highstate", "sls",     "sls_id",
                                           "single",       "top",       "high",    "template",
                                           "template_str", "test",      "request", "run_request"};

constexpr std::string_view kRunKindNames[] = {"unknown", "other", "highstate", "sls",
                                              "dry",     "show",  "refused"};

// The function's name within `state`, or within the module that wraps it. Empty for any other.
std::string_view state_function(std::string_view function) {
  for (const std::string_view module : {"state.", "transactional_update."}) {
    if (function.starts_with(module)) return function.substr(module.size());
  }
  return {};
}

std::string lowered(std::string_view text) {
  std::string out(text);
  for (char& letter : out) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return out;
}

// As the minion's YAML will read an argument that came as text.
std::optional<bool> flag_in(std::string_view text) {
  const std::string word = lowered(text.substr(0, 6));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

// Salt passes named arguments in a map, or as "name=value".
struct StateArguments {
  bool names_sls = false;
  AskedRun asked;

  explicit StateArguments(Value arguments) {
    bool met_flag = false;
    for (const Value argument : arguments.items()) {
      const std::string_view text = argument.text();
      if (argument.is(Value::Type::kMap)) {
        for (const auto& [name, value] : argument.entries()) named(name.text(), value);
      } else if (const size_t equals = text.find('='); equals != std::string_view::npos) {
        const std::string_view value = text.substr(equals + 1);
        const bool none = value == "None" || value == "null" || value == "~" || value == "[]";
        if (!none && flag_in(value) != false) named(text.substr(0, equals), value);
      } else if (const auto flag = argument.is_text() ? flag_in(text) : argument.boolean()) {
        // In every state function the first flag is `test`.
        if (!std::exchange(met_flag, true)) asked.test |= *flag;
      } else if (!argument.is(Value::Type::kNil)) {
        names_sls = true;
      }
    }
  }

  void named(std::string_view name, Value value) {
    const bool is_list = value.is(Value::Type::kArray) || value.is(Value::Type::kMap);
    if (value.is(Value::Type::kNil) || value.boolean() == false) return;
    if (!is_list || value.size() > 0) named(name, value.is_text() ? value.text() : "set");
  }

  // To Salt any `test` but false and none makes a run dry.
  void named(std::string_view name, std::string_view value) {
    if (value.empty()) return;
    names_sls |= name == "mods";
    asked.test |= name == "mock" || lowered(name.substr(0, 5)) == "test";
    asked.queues |= name == "queue";
    asked.scope.narrowed |= name == "exclude" || name == "whitelist" || name == "pillar";
    // A pillar's values may be secret, so they stay out of the hash.
    if (name == "pillar") asked.scope.environment += hash(name);
    if (name == "saltenv" || name == "pillarenv" || name == "localconfig") {
      asked.scope.environment += hash(value, hash(name));
    }
  }
};

AskedRun asked_of_call(std::string_view function, Value arguments) {
  const bool orchestrates = is_orchestration(function);
  if (function.starts_with("state.show_") || (orchestrates && function.ends_with("_show_sls"))) {
    return {RunKind::kShow};
  }
  auto [names_sls, asked] = StateArguments(arguments);
  if (!orchestrates && !runs_states(function)) return {.test = asked.test};
  const std::string_view name = state_function(function);
  asked.test |= name == "test" || name == "request";
  const bool whole = name == "highstate" || (name == "apply" && !names_sls);
  asked.scope.top_file = whole || (name == "test" && !names_sls);
  asked.kind = asked.test     ? RunKind::kDry
               : orchestrates ? RunKind::kOther
               : whole        ? RunKind::kHighstate
                              : RunKind::kSls;
  return asked;
}

}  // namespace

bool runs_states(std::string_view function) {
  return std::ranges::find(kStateRuns, state_function(function)) != std::end(kStateRuns);
}

bool runs_on_master(std::string_view function) {
  return function.starts_with("runner.") || function.starts_with("wheel.");
}

bool is_orchestration(std::string_view function) {
  return function.starts_with("runner.state.orch") || function == "runner.state.sls" ||
         function == "state.orchestrate";
}

AskedRun asked_run(std::span<const std::string> functions, Value arguments) {
  if (functions.size() == 1) return asked_of_call(functions[0], arguments);
  auto own = arguments.items();
  for (const std::string& function : functions) {
    const bool given = own != own.end();
    const AskedRun asked = asked_of_call(function, given ? *own : Value());
    if (asked.kind != RunKind::kOther) return asked;
    if (given) ++own;
  }
  return {};
}

void place_within(const AskedRun& job, Return& answer) {
  if (answer.kind == RunKind::kUnknown && answer.withheld != Withheld::kNo) answer.kind = job.kind;
  if (really_ran(answer) && (job.test || job.kind == RunKind::kSls)) {
    answer.kind = job.test ? RunKind::kDry : RunKind::kSls;
  }
  if (answer.scope.environment == 0) answer.scope.environment = job.scope.environment;
  answer.scope.narrowed |= job.scope.narrowed;
  answer.scope.top_file =
      answer.kind == RunKind::kHighstate || (answer.kind == RunKind::kDry && job.scope.top_file);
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
