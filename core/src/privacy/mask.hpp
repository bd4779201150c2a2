// What stands in the place of a secret.
#pragma once

#include <string_view>

#include "base/value.hpp"

namespace jobcache {

inline constexpr std::string_view kMask = "**********";

// Each of these stands for a whole result.
inline constexpr std::string_view kWithheldByRule =
    "[jobcache: not stored: a rule keeps only the outcome]";
inline constexpr std::string_view kWithheldAsSecret =
    "[jobcache: not stored: it may hold secrets, and jobcache.secrets is 'mask']";
inline constexpr std::string_view kWithheldAsCopy =
    "[jobcache: not stored: it repeats other jobs; see 'store' in jobcache.rules]";

bool holds_mask(Value value);

// Whether both could be one value, screened under different settings.
bool differ_only_in_masks(Value one, Value other);

}  // namespace jobcache
