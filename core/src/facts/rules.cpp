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

}  // namespace jobcache
