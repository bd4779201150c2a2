#include "privacy/rules.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "privacy/functions.hpp"
#include "privacy/mask.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {
namespace {

// Its own comes first.
std::vector<std::string> names_of(const std::string& function, Value arguments) {
  std::vector<std::string> names{function};
  if (runs_on_master(function)) names.push_back(function.substr(function.find('.') + 1));
  if (!calls_another(function)) return names;
  for (const Value argument : arguments.items()) {
    for (const Value name : {argument, argument["name"], argument["fun"]}) {
      if (!name.is_text()) continue;
      const std::string_view text = name.text();  // Perhaps "fun=pillar.items".
      names.emplace_back(text.substr(text.find('=') + 1));
      if (function.ends_with(".runner")) names.push_back("runner." + names.back());
    }
  }
  return names;
}

std::optional<Rule::Store> store_rule_for(std::span<const std::string> names, const Call& call,
                                          std::span<const Rule> rules) {
  for (const Rule& rule : rules) {
    const auto named = [&rule](const std::string& name) {
      return any_glob_matches(rule.functions, name);
    };
    if (!rule.store || (rule.functions.empty() ? call.is_step : std::ranges::none_of(names, named)))
      continue;
    const bool in_doubt = rule.store == Rule::Store::kOutcome;
    if ((rule.users.empty() || (call.user ? any_glob_matches(rule.users, *call.user) : in_doubt)) &&
        (rule.origins.empty() ||
         (call.origin ? std::ranges::count(rule.origins, *call.origin) > 0 : in_doubt)) &&
        (rule.outcome == Rule::Outcome::kAny ||
         (call.succeeded ? accepts_outcome(rule, *call.succeeded) : in_doubt))) {
      return rule.store;
    }
  }
  return std::nullopt;
}

Treatment treatment_by(std::span<const std::string> names, const Call& call,
                       std::span<const Rule> rules, bool mask_secrets) {
  const auto store = store_rule_for(names, call, rules);
  // The other names only add to what a rule withholds.
  if (store == Rule::Store::kOutcome ||
      store_rule_for(names.first(1), call, rules) == Rule::Store::kOutcome) {
    return {mask_secrets, kWithheldByRule};
  }
  if (store) return {};
  if (std::ranges::any_of(names, repeats_jobs)) return {mask_secrets, kWithheldAsCopy};
  if (mask_secrets && std::ranges::any_of(names, hands_out_secrets))
    return {true, kWithheldAsSecret};
  return {mask_secrets};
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

Treatment treatment_of(const Call& call, std::span<const Rule> rules, bool mask_secrets) {
  if (call.functions.empty()) return treatment_by(names_of({}, {}), call, rules, mask_secrets);
  Treatment strictest;
  auto own = call.arguments.items();  // Each of several functions has a list of its own.
  for (const std::string& function : call.functions) {
    Value arguments = call.arguments;
    if (call.functions.size() > 1 && own != own.end()) {
      arguments = *own;
      ++own;
    }
    const Treatment one = treatment_by(names_of(function, arguments), call, rules, mask_secrets);
    strictest.masks_passwords |= one.masks_passwords;
    if (strictest.marker.empty()) strictest.marker = one.marker;
  }
  return strictest;
}

std::vector<std::string> functions_called_by(std::string_view key, Value state) {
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

}  // namespace jobcache
