// The numbers and texts that logs and indexes are made of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace jobcache::file {

// A byte's place in the log, counted from 1 across all the segments that a store has ever had.
using Position = uint64_t;

// XXH3, 64 bits.
uint64_t checksum(std::string_view bytes, uint64_t seed = 0);

template <class Word>
void store_fixed(char* out, Word value) {
  for (size_t i = 0; i < sizeof value; ++i) out[i] = static_cast<char>(value >> (8 * i));
}

template <class Word>
Word load_fixed(const char* in) {
  Word value = 0;
  for (size_t i = 0; i < sizeof value; ++i) value |= Word{static_cast<uint8_t>(in[i])} << (8 * i);
  return value;
}

template <class Word>
void put_fixed(std::string& out, Word value) {
  char bytes[sizeof value];
  store_fixed(bytes, value);
  out.append(bytes, sizeof value);
}

inline constexpr size_t kMaxNumberSize = 10;

// Returns the end of what it wrote.
inline char* store_number(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

template <class... Numbers>
void put_numbers(std::string& out, Numbers... values) {
  char bytes[kMaxNumberSize * sizeof...(values)];
  char* end = bytes;
  ((end = store_number(end, values)), ...);
  out.append(bytes, end - bytes);
}

// A number that is small when `value` is near `base`, on either side.
inline uint64_t difference(uint64_t value, uint64_t base) {
  const uint64_t signed_difference = value - base;
  return (signed_difference << 1) ^ (0 - (signed_difference >> 63));
}

inline void put_text(std::string& out, std::string_view text) {
  put_numbers(out, text.size());
  out += text;
}

// Takes values off the front of any bytes. Past their end it gives zeros, and `ok` turns false.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }

  uint8_t byte() {
    if (rest_.empty()) return fail();
    const auto value = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return value;
  }

  uint64_t fixed() {
    const std::string_view bytes = take(sizeof(uint64_t));
    return bytes.empty() ? 0 : load_fixed<uint64_t>(bytes.data());
  }

  [[gnu::always_inline]] uint64_t number() {
    uint64_t value = 0;
    for (size_t i = 0; i < rest_.size() && i < kMaxNumberSize; ++i) {
      const auto part = static_cast<uint8_t>(rest_[i]);
      value |= uint64_t{part & 0x7fU} << (7 * i);
      if (part < 0x80) {
        rest_.remove_prefix(i + 1);
        return value;
      }
    }
    return fail();
  }

  uint64_t difference(uint64_t base) {
    const uint64_t folded = number();
    return base + ((folded >> 1) ^ (0 - (folded & 1)));
  }

  std::string_view text() { return take(number()); }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) size = fail();
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint8_t fail() {
    ok_ = false;
    rest_.remove_prefix(rest_.size());
    return 0;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace jobcache::file
