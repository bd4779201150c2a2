#include "privacy/rules.hpp"

#include <algorithm>

#include "base/packer.hpp"
#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "privacy/credentials.hpp"

namespace jobcache {
namespace {

// These run the function that one of their arguments names.
constexpr std::string_view kCallers[] = {
    "saltutil.runner", "saltutil.wheel",    "saltutil.cmd",    "publish.publish",
    "publish.runner",  "publish.full_data", "runner.salt.cmd", "runner.salt.execute"};

std::vector<std::string> other_names(std::vector<std::string> functions, Value arguments) {
  for (const std::string& function : std::vector(functions)) {
    if (runs_on_master(function)) functions.push_back(function.substr(function.find('.') + 1));
    if (std::ranges::count(kCallers, function) == 0) continue;
    for (const Value argument : arguments.items()) {
      for (const Value name : {argument, argument["name"], argument["fun"]}) {
        const std::string_view text = name.text();  // Perhaps "fun=pillar.items".
        if (name.is_text()) functions.emplace_back(text.substr(text.find('=') + 1));
      }
    }
  }
  return functions;
}

// For a result of which neither user nor origin is known, nor perhaps how its job ended: any rule
// that could apply counts.
bool may_be_withheld(std::span<const Rule> rules, const std::string& function,
                     std::optional<bool> succeeded, bool by_name_only) {
  for (const Rule& rule : rules) {
    if (!rule.store || (succeeded && !accepts_outcome(rule, *succeeded))) continue;
    if (rule.functions.empty() ? by_name_only : !any_glob_matches(rule.functions, function))
      continue;
    if (rule.store == Rule::Store::kOutcome) return true;
    if (rule.users.empty() && rule.origins.empty() &&
        (succeeded || rule.outcome == Rule::Outcome::kAny))
      break;
  }
  return false;
}

// The functions whose results a state may hold. `key` is empty for one that came alone.
std::vector<std::string> called_by(std::string_view key, Value state) {
  const bool is_step = key.starts_with("salt_|-");
  if (!key.empty() && !is_step && !key.starts_with("module_|-")) return {};
  std::vector<std::string> functions;
  if (key.empty() || (is_step && key.ends_with("_|-state"))) {
    functions = {"state.apply", "state.highstate", "state.sls"};
  }
  std::vector<std::string> names = state["name"].texts();
  if (const size_t end = key.rfind("_|-"); !key.empty() && key.find("_|-") < end) {
    const size_t start = key.rfind("_|-", end - 1) + 3;
    names.emplace_back(key.substr(start, end - start));
  }
  for (const std::string& name : names)
    functions.insert(functions.end(), {name, "runner." + name, "wheel." + name});
  if (is_step) return functions;
  for (const auto& entry : state["changes"].entries()) functions.emplace_back(entry.first.text());
  return functions;
}

Change without_results(Value state, bool keeps_comment) {
  return edit_values(state, [&](Value key, Value value) -> Change {
    if (key.text() == "changes" && value.size() > 0)
      return Packer().map(1).string("ret").string(kWithheldByRule).take();
    if (key.text() == "comment" && !keeps_comment) return Packer().string(kWithheldByRule).take();
    return std::nullopt;
  });
}

Change edit_wrapped(std::string_view key, Value value, std::span<const Rule> rules, bool is_event,
                    bool in_step) {
  if (!is_event && !in_step && !is_state_key(key) && !holds_text(value, "salt_|-") &&
      !holds_text(value, "module_|-"))
    return std::nullopt;
  const bool alone = is_event && !is_state_key(key) && value["__run_num__"];
  if (alone || is_state_key(key)) {
    const bool failed = value["result"].boolean() == false;
    const auto succeeded = alone && !failed ? std::nullopt : std::optional(!failed);
    for (const std::string& function : called_by(alone ? "" : key, value)) {
      if (!may_be_withheld(rules, function, succeeded, !alone)) continue;
      const Change change = without_results(value, key.starts_with("salt_|-"));
      const Change nameless =
          alone ? without_keys(change ? Value::trusted(*change) : value, {"name"}) : Change();
      return nameless ? nameless : change;
    }
    if (!alone && !key.starts_with("salt_|-")) return std::nullopt;
    in_step = true;
  }
  // A runner's whole answer, as salt.parallel_runners has them.
  const std::vector<std::string> functions =
      other_names(in_step ? value["fun"].texts() : std::vector<std::string>(), {});
  const bool withheld = std::ranges::any_of(functions, [&](const std::string& function) {
    return may_be_withheld(rules, function, std::nullopt, true);
  });
  return edit_values(value, [&](Value name, Value item) -> Change {
    if (withheld && name.text() == "return") return Packer().string(kWithheldByRule).take();
    return edit_wrapped(name.text(), item, rules, is_event, in_step);
  });
}

}  // namespace

bool selects(const Rule& rule, std::span<const std::string> functions, std::string_view user,
             Origin origin) {
  const auto named = [&rule](const std::string& name) {
    return any_glob_matches(rule.functions, name);
  };
  return (rule.functions.empty() || std::ranges::any_of(functions, named)) &&
         (rule.users.empty() || any_glob_matches(rule.users, user)) &&
         (rule.origins.empty() || std::ranges::find(rule.origins, origin) != rule.origins.end());
}

bool stores_outcome_only(std::span<const Rule> rules, const Return& summary, std::string_view user,
                         Origin origin, Value arguments) {
  const auto withholds = [&](std::span<const std::string> functions) {
    const auto first = std::ranges::find_if(rules, [&](const Rule& rule) {
      return rule.store && accepts_outcome(rule, summary.succeeded) &&
             selects(rule, functions, user, origin);
    });
    return first != rules.end() && first->store == Rule::Store::kOutcome;
  };
  // The other names only add to what is withheld.
  return withholds(summary.functions) || withholds(other_names(summary.functions, arguments));
}

Change without_wrapped_results(Value message, std::span<const Rule> rules, bool is_event) {
  return has_store_rule(rules) ? edit_wrapped({}, message, rules, is_event, false) : Change();
}

}  // namespace jobcache
