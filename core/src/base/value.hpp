// Reads msgpack in place. Parts of a value are slices of the caller's bytes, never re-encoded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace jobcache {

// A view of one well-formed msgpack value, or of none ("absent"). Asking a value for what it is not
// gives nothing, so look-ups chain: load["kwargs"]["metadata"].
class Value {
 public:
  enum class Type { kAbsent, kNil, kBool, kInt, kFloat, kString, kBinary, kExt, kArray, kMap };
  template <class Item>
  class Range;
  using Entry = std::pair<Value, Value>;

  Value() = default;

  // Throws kInvalid, calling the bytes `what`, unless they are exactly one value.
  static Value checked(std::string_view bytes, std::string_view what, int64_t max_depth = 512);
  // For bytes that were checked before, or that a Packer made. Empty bytes are absent.
  static Value trusted(std::string_view bytes) { return Value(bytes); }

  // Takes the next scalar off well-formed bytes, or the header of an array or a map. Of such a
  // header only the type and the size may be asked; its elements are the tokens that follow.
  static Value take_token(std::string_view& rest);

  explicit operator bool() const { return !bytes_.empty(); }
  std::string_view bytes() const { return bytes_; }
  Type type() const;
  bool is(Type wanted) const { return type() == wanted; }
  bool is_text() const { return is(Type::kString) || is(Type::kBinary); }

  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;            // Nothing above INT64_MAX either,
  std::optional<uint64_t> unsigned_integer() const;  // nor here below 0.
  std::optional<double> number() const;              // An integer or a float.

  // A listing reads millions of these, nearly all absent or of one byte.
  int64_t integer_or(int64_t fallback) const {
    if (bytes_.empty()) return fallback;
    const auto lead = static_cast<uint8_t>(bytes_[0]);
    return lead < 0x80 ? lead : integer().value_or(fallback);
  }

  std::string_view text() const;  // Of a string, binary or extension.
  int ext_type() const;
  size_t size() const;  // Of an array or a map.

  Range<Value> items() const;
  Range<Entry> entries() const;
  Value operator[](std::string_view key) const;  // The last with that key, as in Python.

  // A text as itself, an array as its texts; other scalars as JSON spells them.
  std::vector<std::string> texts() const;

 private:
  explicit Value(std::string_view bytes) : bytes_(bytes) {}
  std::string_view contents() const;
  static void take(std::string_view& rest, Value& item);
  static void take(std::string_view& rest, Entry& entry);

  std::string_view bytes_;
};

template <class Item>
class Value::Range {
 public:
  struct End {};

  Range(std::string_view contents, size_t count) : rest_(contents), left_(count + 1) { ++*this; }
  Range begin() const { return *this; }
  End end() const { return {}; }
  bool operator!=(End /*end*/) const { return left_ > 0; }
  const Item& operator*() const { return item_; }
  Range& operator++() {
    if (--left_ > 0) take(rest_, item_);
    return *this;
  }

 private:
  std::string_view rest_;
  size_t left_;
  Item item_;
};

inline Value::Range<Value> Value::items() const {
  return {contents(), is(Type::kArray) ? size() : 0};
}
inline Value::Range<Value::Entry> Value::entries() const {
  return {contents(), is(Type::kMap) ? size() : 0};
}

}  // namespace jobcache
