// Lets a test write msgpack as JSON.
#pragma once

#include <string>
#include <string_view>

#include "base/json.hpp"

namespace jobcache {

// Its value lives as long as it does.
class Packed {
 public:
  explicit Packed(std::string_view json) : bytes_(from_json(json, JsonStyle::kLossless)) {}

  const std::string& bytes() const { return bytes_; }
  Value value() const { return Value::trusted(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace jobcache
