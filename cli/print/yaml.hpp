// msgpack as indented lines. Neither form holds a control character but the ends of its lines.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache::cli {

using EachPiece = std::function<void(std::string_view text)>;

// Reads back the same under YAML 1.1 and 1.2. What YAML lacks is spelt as to_json spells it.
void write_yaml(Value value, const EachPiece& each);

// The same shape, for people: nothing is quoted, and text keeps its lines.
void write_outline(Value value, size_t indent, const EachPiece& each);
std::string outline_of(Value value);

}  // namespace jobcache::cli
