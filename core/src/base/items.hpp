#pragma once

#include <cstdint>
#include <string>

#include "base/value.hpp"

namespace jobcache {

// Takes a msgpack array's items in turn. Those that it lacks are absent, 0 or empty.
class Items {
 public:
  explicit Items(Value array) : rest_(array.items()) {}

  bool has_more() const { return rest_ != rest_.end(); }
  Value next() {
    if (!has_more()) return {};
    const Value item = *rest_;
    ++rest_;
    return item;
  }
  int64_t integer() { return next().integer_or(0); }
  bool flag() { return integer() != 0; }
  std::string text() { return std::string(next().text()); }

 private:
  Value::Range<Value> rest_;
};

}  // namespace jobcache
