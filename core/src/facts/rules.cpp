#include "facts/rules.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace jobcache {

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
                         Origin origin) {
  for (const Rule& rule : rules) {
    if (rule.store && accepts_outcome(rule, summary.succeeded) &&
        selects(rule, summary.functions, user, origin)) {
      return rule.store == Rule::Store::kOutcome;
    }
  }
  return false;
}

}  // namespace jobcache
