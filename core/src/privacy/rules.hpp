#pragma once

#include <algorithm>
#include <jobcache/options.hpp>
#include <span>
#include <string>
#include <string_view>

#include "privacy/splice.hpp"
#include "salt/outcome.hpp"

namespace jobcache {

// What stands for a return of which a `store` rule keeps just the outcome.
inline constexpr char kWithheldByRule[] = "[jobcache: not stored: a rule keeps only the outcome]";

// Whether a rule's conditions hold, all but `outcome`. Any one of several functions will do.
bool selects(const Rule& rule, std::span<const std::string> functions, std::string_view user,
             Origin origin);

inline bool has_store_rule(std::span<const Rule> rules) {
  return std::ranges::any_of(rules, [](const Rule& rule) { return rule.store.has_value(); });
}

// Whether the rules keep only the outcome of this return. A function also goes by its name behind
// "runner." or "wheel.", and one such as saltutil.runner by the function among its `arguments`.
bool stores_outcome_only(std::span<const Rule> rules, const Return& summary, std::string_view user,
                         Origin origin, Value arguments = {});

// Takes out the results of such functions where a state has called them, as an orchestration's
// steps do. In an event, also a state's result that comes alone, if it may be of such a run.
Change without_wrapped_results(Value message, std::span<const Rule> rules, bool is_event);

inline bool accepts_outcome(const Rule& rule, bool succeeded) {
  return rule.outcome == Rule::Outcome::kAny ||
         succeeded == (rule.outcome == Rule::Outcome::kSucceeded);
}

}  // namespace jobcache
