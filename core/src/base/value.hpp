// Reads msgpack in place. Parts of a value are slices of the caller's bytes, never re-encoded.
#pragma once

#include <array>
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

  // Throws kInvalid, calling the bytes `what`, unless they are exactly one value. If that is a map,
  // `entries` gets them, which spares a second walk.
  static Value checked(std::string_view bytes, std::string_view what, int64_t max_depth = 512,
                       std::vector<Entry>* entries = nullptr);
  // For bytes that were checked before, or that a Packer made. Empty bytes are absent.
  static Value trusted(std::string_view bytes) { return Value(bytes); }

  // Takes the next scalar off well-formed bytes, or the header of an array or a map. Of such a
  // header only the type and the size may be asked; its elements are the tokens that follow.
  static Value take_token(std::string_view& rest) { return take_by(long_token_size, rest); }
  static Value take(std::string_view& rest) { return take_by(long_value_size, rest); }  // Whole.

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

  // Of a string, binary or extension.
  std::string_view text() const {
    const bool is_short = !bytes_.empty() && (static_cast<uint8_t>(bytes_[0]) & 0xe0) == 0xa0;
    return is_short ? std::string_view(bytes_.data() + 1, bytes_.size() - 1) : long_text();
  }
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
  std::string_view long_text() const;
  static size_t long_token_size(const char* at);
  static size_t long_value_size(const char* at);

  static Value take_by(size_t (&long_size)(const char*), std::string_view& rest) {
    const size_t size = kSizeByLead[static_cast<uint8_t>(rest[0])];
    const Value taken({rest.data(), size != 0 ? size : long_size(rest.data())});
    rest.remove_prefix(taken.bytes_.size());
    return taken;
  }
  static void take(std::string_view& rest, Value& item) { item = take(rest); }
  static void take(std::string_view& rest, Entry& entry) {
    entry.first = take(rest);
    entry.second = take(rest);
  }

  // The size of a value where its first byte tells it, and else 0. That spares most tokens every
  // branch that the processor could guess wrong.
  static const std::array<uint8_t, 256> kSizeByLead;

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
