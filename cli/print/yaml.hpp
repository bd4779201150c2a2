// msgpack as indented lines. Neither form holds a control character but the ends of its lines.
#pragma once

#include <string>

#include "base/value.hpp"

namespace jobcache::cli {

// Reads back the same under YAML 1.1 and 1.2. What YAML lacks is spelt as to_json spells it.
std::string to_yaml(Value value);

// The same shape, for people: nothing is quoted, and text keeps its lines.
std::string to_outline(Value value, size_t indent);

}  // namespace jobcache::cli
