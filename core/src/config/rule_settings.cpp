#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "config/setting.hpp"
#include "facts/kinds.hpp"
#include "privacy/texts.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kRuleKeys[] = {"function", "user", "origin", "outcome", "keep", "store"};

// An empty list would match everything, which is never what its writer meant.
std::vector<std::string> condition(const Setting& setting) {
  std::vector<std::string> texts = setting.texts();
  if (texts.empty()) throw setting.wrong("at least one text");
  return texts;
}

void set(Rule& rule, std::string_view key, const Setting& setting) {
  if (key == "function") rule.functions = condition(setting);
  if (key == "minion") rule.minions = condition(setting);
  if (key == "user") rule.users = condition(setting);
  if (key == "keep") rule.keep = setting.retention();
  if (key == "outcome") {
    const bool failed = setting.choice({"failed", "succeeded"}) == 0;
    rule.outcome = failed ? Rule::Outcome::kFailed : Rule::Outcome::kSucceeded;
  }
  if (key == "store") {
    const bool everything = setting.choice({"everything", "outcome"}) == 0;
    rule.store = everything ? Rule::Store::kEverything : Rule::Store::kOutcome;
  }
  if (key == "origin") {
    for (const std::string& name : condition(setting)) {
      const auto origin = origin_named(name);
      if (!origin) throw setting.wrong("published, scheduled, salt-call, runner or foreign");
      rule.origins.push_back(*origin);
    }
  }
}

Rule read_rule(const Setting& given, std::span<const std::string_view> keys,
               std::string_view like) {
  if (!given.value.is(Value::Type::kMap)) throw given.wrong(concat("a map like ", like));
  Rule rule;
  for (const auto& [key, value] : given.value.entries()) {
    const std::string name = text_or_json(key);
    if (std::ranges::find(keys, name) == keys.end()) {
      const std::string hint = suggestion(name, keys);
      const std::vector<std::string> known(keys.begin(), keys.end());
      throw Error(Error::kInvalid, concat(given.name, " has the unknown key ", in_quotes(name),
                                          hint.empty() ? "; use " + join(known, ", ") : hint));
    }
    set(rule, name, {concat("'", name, "' in ", given.name), value});
  }
  return rule;
}

Rule rule_of(const Setting& given) {
  Rule rule = read_rule(given, kRuleKeys, "{function: test.*, keep: 5m}");
  if (!rule.keep && !rule.store) {
    throw Error(Error::kInvalid, concat(given.name, " sets nothing; add 'keep' or 'store'"));
  }
  const auto needs_the_job = [](Origin origin) {
    return origin == Origin::kPublished || origin == Origin::kForeign;
  };
  if (rule.store && std::ranges::any_of(rule.origins, needs_the_job)) {
    throw Error(Error::kInvalid,
                concat(given.name,
                       " sets 'store' by who published the job, which a return does not "
                       "tell; match on function, user or outcome instead"));
  }
  return rule;
}

bool looks_like(std::string_view text, std::string_view word) {
  return lowered(text) == word || !suggestion(text, {&word, 1}).empty();
}

bool may_withhold(Value rule) {
  if (!rule.is(Value::Type::kMap)) return to_json(rule).find("outcome") != std::string::npos;
  for (const auto& [key, value] : rule.entries()) {
    if (looks_like(value.text(), "outcome") || key.text().starts_with("store:") ||
        (looks_like(key.text(), "store") && value.text() != "everything") ||
        (!value.is_text() && may_withhold(value))) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Rule> withholding_rules_among(Value rules) {
  std::vector<Rule> meant;
  const auto add = [&meant](Value item) {
    if (!may_withhold(item)) return;
    Rule& rule = meant.emplace_back(Rule{.store = Rule::Store::kOutcome});
    for (const std::string_view key : {"function", "user", "outcome"}) {
      try {
        if (item[key]) set(rule, key, {{}, item[key]});
      } catch (const Error&) {
        continue;  // Without that condition, the rule only withholds more.
      }
    }
  };
  for (const Value item : rules.items()) add(item);
  if (!rules.is(Value::Type::kArray)) add(rules);
  return meant;
}

Rule conditions_of(const Setting& when) {
  constexpr std::string_view kConditions[] = {"function", "user", "origin", "outcome", "minion"};
  return read_rule(when, kConditions, "{function: state.*, outcome: failed}");
}

std::vector<Rule> rules_of(const Setting& rules) {
  if (!rules.value.is(Value::Type::kArray)) throw rules.wrong("a list of rules");
  std::vector<Rule> all;
  for (const Value item : rules.value.items()) {
    all.push_back(rule_of({concat("rule ", all.size() + 1, " of ", rules.name), item}));
  }
  return all;
}

}  // namespace jobcache
