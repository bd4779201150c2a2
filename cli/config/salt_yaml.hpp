// YAML as Salt reads it: version 1.1, but with no octal numbers, no dates and no key twice.
#pragma once

#include <string>
#include <string_view>

namespace jobcache::cli {

// To msgpack; nil for an empty text. Throws kInvalid, with the line.
std::string from_salt_yaml(const std::string& text);

// What a scalar without quotes or a tag stands for, as msgpack.
std::string plain_scalar(const std::string& text);

}  // namespace jobcache::cli
