#include "base/value.hpp"

#include <endian.h>

#include <array>
#include <bit>
#include <cstring>
#include <jobcache/error.hpp>

#include "base/json.hpp"
#include "base/text.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

// The start of a value.
struct Header {
  Type type;
  size_t size;      // Its own bytes.
  uint64_t number;  // A count of elements or of bytes that follow, or a number's bits.
};

template <class Word>
Word word_at(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Of 1, 2, 4 or 8 bytes.
uint64_t big_endian(const char* bytes, size_t size) {
  if (size == 8) return be64toh(word_at<uint64_t>(bytes));
  if (size == 4) return be32toh(word_at<uint32_t>(bytes));
  return size == 2 ? be16toh(word_at<uint16_t>(bytes)) : word_at<uint8_t>(bytes);
}

Header long_header(const char* at) {
  const auto lead = static_cast<uint8_t>(*at);
  const auto sized = [at](Type type, size_t width, size_t extra = 0) {
    return Header{type, 1 + width + extra, big_endian(at + 1, width)};
  };
  if (lead <= 0xc6) return sized(Type::kBinary, 1U << (lead - 0xc4));
  if (lead <= 0xc9) return sized(Type::kExt, 1U << (lead - 0xc7), 1);
  if (lead <= 0xcb) return sized(Type::kFloat, 4U << (lead - 0xca));
  if (lead <= 0xd3) return sized(Type::kInt, 1U << (lead & 3));
  if (lead <= 0xd8) return {Type::kExt, 2, 1U << (lead - 0xd4)};
  if (lead <= 0xdb) return sized(Type::kString, 1U << (lead - 0xd9));
  return sized(lead <= 0xdd ? Type::kArray : Type::kMap, 2U << (lead & 1));
}

// What a state run is made of is decided here, the most frequent first.
[[gnu::always_inline]] inline Header header_at(const char* at) {
  const auto lead = static_cast<uint8_t>(*at);
  if (lead >= 0xa0 && lead < 0xc0) return {Type::kString, 1, lead & 31U};
  if (lead == 0xd9) return {Type::kString, 2, static_cast<uint8_t>(at[1])};
  if (lead < 0x80 || lead >= 0xe0) return {Type::kInt, 1, lead};
  if (lead < 0x90) return {Type::kMap, 1, lead & 15U};
  if (lead < 0xa0) return {Type::kArray, 1, lead & 15U};
  if (lead <= 0xc1) return {Type::kNil, 1, 0};
  if (lead <= 0xc3) return {Type::kBool, 1, lead & 1U};
  if (lead == 0xcb) return {Type::kFloat, 9, big_endian(at + 1, 8)};
  if (lead == 0xcc) return {Type::kInt, 2, static_cast<uint8_t>(at[1])};
  if (lead == 0xce) return {Type::kInt, 5, big_endian(at + 1, 4)};
  if (lead == 0xcf) return {Type::kInt, 9, big_endian(at + 1, 8)};
  return long_header(at);
}

[[gnu::always_inline]] inline Header header_of(std::string_view bytes) {
  return bytes.empty() ? Header{Type::kAbsent, 0, 0} : header_at(bytes.data());
}

bool has_bytes(Type type) {
  return type == Type::kString || type == Type::kBinary || type == Type::kExt;
}

constexpr size_t kLongestHeader = 9;

// How many bytes header_at reads.
size_t header_size(uint8_t lead) {
  const char filled_up[kLongestHeader] = {static_cast<char>(lead)};
  return header_at(filled_up).size;
}

uint64_t elements_after(const Header& header) {
  return header.type == Type::kMap ? 2 * header.number
                                   : header.number * (header.type == Type::kArray ? 1 : 0);
}

bool is_signed(std::string_view integer) { return static_cast<uint8_t>(integer[0]) >= 0xd0; }

}  // namespace

constinit const std::array<uint8_t, 256> Value::kSizeByLead = [] {
  std::array<uint8_t, 256> sizes{};
  for (size_t lead = 0; lead < sizes.size(); ++lead) {
    if (lead < 0x80 || lead >= 0xe0 || lead == 0xc0 || lead == 0xc2 || lead == 0xc3)
      sizes[lead] = 1;
    if (lead >= 0xa0 && lead < 0xc0) sizes[lead] = 1 + (lead & 31);
    if (lead == 0xca || lead == 0xcb) sizes[lead] = 1 + (4 << (lead - 0xca));
    if (lead >= 0xcc && lead <= 0xd3) sizes[lead] = 1 + (1 << (lead & 3));
  }
  return sizes;
}();

// The one place where bytes from outside are parsed. It builds nothing, so a header that promises
// billions of elements costs no memory.
Value Value::checked(std::string_view bytes, std::string_view what, int64_t max_depth,
                     std::vector<Entry>* entries) {
  const size_t end = bytes.size();
  const auto malformed = [&](const char* fault, size_t at) {
    return Error(Error::kInvalid, concat(what, " is not valid msgpack: it ", fault, " (at byte ",
                                         std::min(at, end), " of ", end, ")"));
  };
  std::vector<uint64_t> outer;  // How many elements are left in each open container but the last.
  size_t next = 0;
  // Takes a whole element of the top value, or else the top's first token.
  const auto take_checked = [&](bool whole) {
    size_t at = next;
    for (uint64_t left = 1; left > 0 || !outer.empty();) {
      if (left-- == 0) {
        left = outer.back();
        outer.pop_back();
        continue;
      }
      if (at >= end) throw malformed(end == 0 ? "is empty" : "is cut short", at);
      const auto lead = static_cast<uint8_t>(bytes[at]);
      if (const size_t size = kSizeByLead[lead]; size != 0) {
        at += size;
        continue;
      }
      if (lead == 0xc1) throw malformed("holds a byte that starts no value", at);
      if (end - at < kLongestHeader && end - at < header_size(lead))
        throw malformed("is cut short", at);
      const Header header = header_at(&bytes[at]);
      at += header.size;
      if (has_bytes(header.type)) {
        at += header.number;
      } else if (std::ssize(outer) + (whole ? 1 : 0) >= max_depth) {
        throw Error(Error::kInvalid, concat(what, " is nested deeper than ", max_depth,
                                            " levels; flatten it or raise jobcache.max_depth"));
      } else if (whole && header.number > 0) {
        outer.push_back(left);
        left = elements_after(header);
      }
    }
    if (at > end) throw malformed("is cut short", at);
    const size_t start = std::exchange(next, at);
    return Value(bytes.substr(start, at - start));
  };

  const Value top = take_checked(false);
  const bool is_map = top.is(Type::kMap);
  for (size_t left = top.size(); left > 0; --left) {
    const Value first = take_checked(true);
    const Value second = is_map ? take_checked(true) : Value();
    if (is_map && entries != nullptr) entries->emplace_back(first, second);
  }
  if (next < end) throw malformed("goes on after its value", next);
  return Value(bytes);
}

size_t Value::long_value_size(const char* at) {
  size_t size = 0;
  for (uint64_t left = 1; left > 0; --left) {
    if (const size_t known = kSizeByLead[static_cast<uint8_t>(at[size])]; known != 0) {
      size += known;
      continue;
    }
    const Header header = header_at(at + size);
    size += header.size + (has_bytes(header.type) ? header.number : 0);
    left += elements_after(header);
  }
  return size;
}

size_t Value::long_token_size(const char* at) {
  const Header header = header_at(at);
  return header.size + (has_bytes(header.type) ? header.number : 0);
}

std::string_view Value::contents() const { return bytes_.substr(header_of(bytes_).size); }

Type Value::type() const { return header_of(bytes_).type; }

std::optional<bool> Value::boolean() const {
  const Header header = header_of(bytes_);
  return header.type == Type::kBool ? std::optional(header.number != 0) : std::nullopt;
}

std::optional<int64_t> Value::integer() const {
  const Header header = header_of(bytes_);
  if (header.type != Type::kInt) return std::nullopt;
  if (is_signed(bytes_)) {
    const size_t unused_bits = 64 - 8 * std::max<size_t>(header.size - 1, 1);
    return static_cast<int64_t>(header.number << unused_bits) >> unused_bits;
  }
  return header.number > INT64_MAX ? std::nullopt : std::optional<int64_t>(header.number);
}

std::optional<uint64_t> Value::unsigned_integer() const {
  if (!is(Type::kInt) || integer_or(0) < 0) return std::nullopt;
  return header_of(bytes_).number;
}

std::optional<double> Value::number() const {
  const Header header = header_of(bytes_);
  if (header.type == Type::kFloat) {
    if (header.size == 5) return std::bit_cast<float>(static_cast<uint32_t>(header.number));
    return std::bit_cast<double>(header.number);
  }
  if (header.type != Type::kInt) return std::nullopt;
  const auto exact = integer();
  return exact ? static_cast<double>(*exact) : static_cast<double>(header.number);
}

std::string_view Value::long_text() const {
  const Header header = header_of(bytes_);
  return has_bytes(header.type) ? bytes_.substr(header.size) : std::string_view();
}

int Value::ext_type() const {
  const Header header = header_of(bytes_);
  return header.type == Type::kExt ? static_cast<int8_t>(bytes_[header.size - 1]) : 0;
}

size_t Value::size() const {
  const Header header = header_of(bytes_);
  return header.type == Type::kArray || header.type == Type::kMap ? header.number : 0;
}

Value Value::operator[](std::string_view key) const {
  Value found;
  for (const auto& [name, value] : entries()) {
    if (name.text() == key && name.is_text()) found = value;
  }
  return found;
}

std::vector<std::string> Value::texts() const {
  std::vector<std::string> out;
  if (is(Type::kArray)) {
    out.reserve(size());
    for (const Value item : items()) out.push_back(text_or_json(item));
  } else if (*this && !is(Type::kNil)) {
    out.push_back(text_or_json(*this));
  }
  return out;
}

}  // namespace jobcache
