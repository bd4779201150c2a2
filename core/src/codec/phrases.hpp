// The codec for small payloads, where zstd costs more than it saves: the field names that every
// return repeats, and the job and key that the fact holds anyway, shrink to a byte each.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

// Appends to `out`. `map` must be a map.
void shorten(Value map, std::string_view job, std::string_view key, std::string& out);

// Nothing if `coded` is malformed.
std::optional<std::string> lengthened(std::string_view coded, std::string_view job,
                                      std::string_view key);

}  // namespace jobcache
