// What must not be stored. Each function gives the changed msgpack, or nothing if there was nothing
// to change; all other bytes stay as they were.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "base/value.hpp"

namespace jobcache {

inline constexpr std::string_view kMask = "**********";

std::optional<std::string> without_keys(Value map, std::initializer_list<std::string_view> names);

// Removes `key`, `token`, `kwargs.token` and `kwargs.password` from a load.
std::optional<std::string> without_credentials(Value load);

// The same for each load that an event's data is or holds.
std::optional<std::string> event_without_credentials(Value data);

// In a load, a return or an event's data: masks the values of keys that match a glob, in any case
// and at any depth, and the values in `name=value` arguments. The top-level fields that say which
// job it is and how it ended are spared, and so are the names of states.
std::optional<std::string> redacted(Value message, std::span<const std::string> globs);

}  // namespace jobcache
