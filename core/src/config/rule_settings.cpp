#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "config/setting.hpp"
#include "facts/kinds.hpp"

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

}  // namespace

Rule conditions_of(const Setting& when) {
  return read_rule(when, std::span(kRuleKeys).first(4), "{function: state.*, outcome: failed}");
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
