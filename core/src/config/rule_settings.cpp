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

Rule rule_of(const Setting& given) {
  if (!given.value.is(Value::Type::kMap))
    throw given.wrong("a map like {function: test.*, keep: 5m}");
  Rule rule;
  for (const auto& [key, value] : given.value.entries()) {
    const std::string name = text_or_json(key);
    if (std::ranges::find(kRuleKeys, name) == std::end(kRuleKeys)) {
      const std::string hint = suggestion(name, kRuleKeys);
      throw Error(
          Error::kInvalid,
          concat(given.name, " has the unknown key ", in_quotes(name),
                 hint.empty() ? "; use function, user, origin, outcome, keep, store" : hint));
    }
    set(rule, name, {concat("'", name, "' in ", given.name), value});
  }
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

std::vector<Rule> rules_of(const Setting& rules) {
  if (!rules.value.is(Value::Type::kArray)) throw rules.wrong("a list of rules");
  std::vector<Rule> all;
  for (const Value item : rules.value.items()) {
    all.push_back(rule_of({concat("rule ", all.size() + 1, " of ", rules.name), item}));
  }
  return all;
}

}  // namespace jobcache
