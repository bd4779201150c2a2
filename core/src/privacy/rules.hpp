// Which rules apply to a job, and so how much of it is stored.
#pragma once

#include <algorithm>
#include <jobcache/options.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

// Whether a rule's conditions hold, all but `outcome`. Any one of several functions will do.
bool selects(const Rule& rule, std::span<const std::string> functions, std::string_view user,
             Origin origin);

inline bool accepts_outcome(const Rule& rule, bool succeeded) {
  return rule.outcome == Rule::Outcome::kAny ||
         succeeded == (rule.outcome == Rule::Outcome::kSucceeded);
}

inline bool has_store_rule(std::span<const Rule> rules) {
  return std::ranges::any_of(rules, [](const Rule& rule) { return rule.store.has_value(); });
}

// What a message tells of the call that it is about. Where it does not tell, a rule that withholds
// applies and one that stores everything does not.
struct Call {
  std::vector<std::string> functions;
  Value arguments;
  std::optional<std::string_view> user;
  std::optional<Origin> origin;
  std::optional<bool> succeeded;
  bool is_step = false;  // Made by a state. Only the rules that name a function apply.
};

struct Treatment {
  bool masks_passwords = false;  // `secrets: mask` holds, and no rule stores everything.
  std::string_view marker;       // If not empty, it is stored in place of the result.
};

// Of several functions, the strictest. A function also goes by its name behind "runner." or
// "wheel.", and one such as saltutil.runner by the function among its arguments.
Treatment treatment_of(const Call& call, std::span<const Rule> rules, bool mask_secrets);

// The functions whose results a state may hold. `key` is empty for a state that came alone.
std::vector<std::string> functions_called_by(std::string_view key, Value state);

}  // namespace jobcache
