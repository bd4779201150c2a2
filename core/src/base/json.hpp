// Between msgpack and JSON.
#pragma once

#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

// What JSON cannot say is written as an object with one key that starts with "$":
//
//   {"$bytes": base64}   {"$text": base64, of a string that is not UTF-8}
//   {"$float": "nan" | "inf" | "-inf"}   {"$ext": [type, base64]}   {"$map": [[key, value], ...]}
enum class JsonStyle {
  // For reading. Keys become strings, binary that is UTF-8 a string, and Salt's datetimes ISO text.
  kPlain,
  // For reading back. "$map" holds any map with a key that is no string, or that looks like a tag.
  kLossless,
};

// One line of valid JSON in which every control character is escaped.
std::string to_json(Value value, JsonStyle style = JsonStyle::kPlain);

// To msgpack; throws kInvalid with the cause and the offset. Takes NaN and Infinity as Python
// writes them. Tags are undone only for kLossless.
std::string from_json(std::string_view json, JsonStyle style = JsonStyle::kPlain,
                      int64_t max_depth = 512);

// A text as itself, nil or absent as nothing, and anything else as JSON.
std::string text_or_json(Value value);

}  // namespace jobcache
