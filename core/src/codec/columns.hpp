// Takes a state run apart, so that what is left is nearly the same for every run of one state tree:
// timings are cut out, the minion's id and each state's name become marks, and the states' keys
// stand apart from their bodies. Any msgpack can be taken apart. docs/state-runs.md has the layout.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

struct Columns {
  std::string text;
  std::string timings;
  uint64_t tree = 0;  // A hash of the names of the sls files, but for those named after the minion.
};

Columns columns_of(Value run, std::string_view minion);

// The bytes that were taken apart, or nothing if these columns are malformed or make over `most`.
std::optional<std::string> joined(std::string_view text, std::string_view timings,
                                  std::string_view minion, size_t most);

}  // namespace jobcache
