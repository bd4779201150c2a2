// Changes parts of a msgpack value, and leaves all other bytes as they were.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/packer.hpp"
#include "base/value.hpp"

namespace jobcache {

using Change = std::optional<std::string>;  // The new msgpack, or nothing if it stays.

// Copies a value while replacing parts of it, in order. Untouched bytes are copied as they are.
class Splice {
 public:
  explicit Splice(Value whole) : rest_(whole.bytes()) {}

  void replace(Value part, const Change& change) {
    if (!change) return;
    const size_t before = part.bytes().data() - rest_.data();
    if (!out_) out_.emplace();
    out_->append(rest_.substr(0, before)).append(*change);
    rest_.remove_prefix(before + part.bytes().size());
  }

  Change take() {
    if (out_) out_->append(rest_);
    return std::move(out_);
  }

 private:
  std::string_view rest_;
  Change out_;
};

// `edit` is given each key (absent in an array) and value.
template <class Edit>
Change edit_values(Value container, const Edit& edit) {
  Splice splice(container);
  for (const Value item : container.items()) splice.replace(item, edit(Value(), item));
  for (const auto& [key, value] : container.entries()) splice.replace(value, edit(key, value));
  return splice.take();
}

inline Change without_keys(Value map, std::initializer_list<std::string_view> names) {
  MapPacker kept;
  for (const auto& [key, value] : map.entries()) {
    if (std::ranges::find(names, key.text()) == names.end()) kept.keyed(key).value(value);
  }
  return !map.is(Value::Type::kMap) || kept.size() == map.size() ? Change() : kept.take();
}

// Far quicker than a walk, and so a way to spare one.
inline bool holds_text(Value value, std::string_view text) {
  return value &&
         memmem(value.bytes().data(), value.bytes().size(), text.data(), text.size()) != nullptr;
}

}  // namespace jobcache
