// Reads one setting's value. Each function throws kInvalid with a sentence that names the setting.
#pragma once

#include <initializer_list>
#include <jobcache/error.hpp>
#include <jobcache/options.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

struct Setting {
  std::string name;  // As the user wrote it: "jobcache.timeout".
  Value value;

  Error wrong(std::string_view expected) const;

  std::string text() const;
  std::vector<std::string> texts() const;  // One, or a list.
  std::string absolute_path() const;
  bool flag() const;
  size_t choice(std::initializer_list<std::string_view> words) const;  // The word's index.
  int64_t integer(int64_t least, int64_t most) const;
  int64_t size() const;
  Duration duration() const;   // More than 0.
  Duration retention() const;  // Or kForever.
};

std::vector<Rule> rules_of(const Setting& rules);
// For rules that are wrong: `store: outcome` for all that any of them may have meant. Never throws.
std::vector<Rule> withholding_rules_among(Value rules);
Rule conditions_of(const Setting& when);
void set_mirrors(Options& options, const Setting& setting);

}  // namespace jobcache
