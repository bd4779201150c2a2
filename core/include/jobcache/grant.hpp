// What one reader may see. A cache that is opened with Options::grant answers as if the store held
// nothing else. docs/access.md has the rules.
#pragma once

#include <algorithm>
#include <jobcache/error.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

struct Grant {
  std::vector<std::string> minions;  // Globs: whose outcomes may be seen.
  std::vector<std::string> results;  // Globs: of those, whose arguments, output and diffs too.

  bool has_all_minions() const { return std::ranges::count(minions, "*") > 0; }
  bool has_everything() const { return has_all_minions() && std::ranges::count(results, "*") > 0; }
  bool operator==(const Grant&) const = default;
};

// Stands in for a text that the reader may not see.
inline constexpr std::string_view kNotShown = "[jobcache: not in your grant]";

// Thrown for what cannot be cut down to a grant, such as events or the store's figures.
class NotGranted : public Error {
 public:
  explicit NotGranted(const std::string& message) : Error(kInvalid, message) {}
};

inline NotGranted beyond_grant() {
  return NotGranted(
      "this needs a wider grant: the store's figures need one of all minions, and events and "
      "exports need their results too");
}

}  // namespace jobcache
