#pragma once

#include <jobcache/options.hpp>
#include <span>
#include <string>
#include <string_view>

namespace jobcache {

// Whether a rule's conditions hold, all but `outcome`. Any one of several functions will do.
bool selects(const Rule& rule, std::span<const std::string> functions, std::string_view user,
             Origin origin);

// Whether the rules keep only the outcome of this return.
bool stores_outcome_only(std::span<const Rule> rules, const Return& summary, std::string_view user,
                         Origin origin);

inline bool accepts_outcome(const Rule& rule, bool succeeded) {
  return rule.outcome == Rule::Outcome::kAny ||
         succeeded == (rule.outcome == Rule::Outcome::kSucceeded);
}

}  // namespace jobcache
