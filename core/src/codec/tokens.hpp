// The msgpack values that columns leave out, as Salt packs them. A run has thousands, so they are
// made and compared in registers.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <jobcache/job.hpp>
#include <string_view>

#include "codec/timings.hpp"

namespace jobcache {

// The bytes of one value or header, the first of them lowest.
struct Token {
  __extension__ using Bits = unsigned __int128;

  Bits bits = 0;
  size_t size = 0;

  // The first 16 of `bytes`, filled up with zeros.
  static Bits front_of(std::string_view bytes) {
    Bits front = 0;
    if (bytes.size() >= sizeof front) {
      std::memcpy(&front, bytes.data(), sizeof front);
    } else {
      bytes.copy(reinterpret_cast<char*>(&front), sizeof front);
    }
    return front;
  }

  bool begins(std::string_view bytes) const {
    const Bits differing = front_of(bytes) ^ bits;
    return size <= bytes.size() &&
           (size <= 8 ? static_cast<uint64_t>(differing) << 8 * (8 - size) == 0
                      : differing << 8 * (sizeof bits - size) == 0);
  }
};

// The shortest of a type's forms: `tiny` plus the number, or from `lead` on with 1, 2 or 4 bytes.
inline Token shortest_token(uint64_t number, uint64_t tiny, uint64_t tiny_limit, uint64_t lead) {
  if (number < tiny_limit) return {tiny + number, 1};
  if (number <= UINT8_MAX) return {lead | number << 8, 2};
  const uint64_t big_endian = __builtin_bswap32(static_cast<uint32_t>(number));
  if (number <= UINT16_MAX) return {(lead + 1) | big_endian >> 8, 3};
  return {(lead + 2) | big_endian << 8, 5};
}

inline Token text_header(size_t size) { return shortest_token(size, 0xa0, 32, 0xd9); }
inline Token integer_token(size_t number) { return shortest_token(number, 0, 128, 0xcc); }

// A float of milliseconds.
inline Token duration_token(int64_t time) {
  const auto bits = std::bit_cast<uint64_t>(static_cast<double>(time) / 1000);
  return {0xcb | Token::Bits{__builtin_bswap64(bits)} << 8, 9};
}

// HH:MM:SS.ffffff
[[gnu::always_inline]] inline Token start_token(int64_t time) {
  static constexpr auto kPairs = [] {
    std::array<uint16_t, 100> pairs{};
    for (int i = 0; i < 100; ++i) pairs[i] = ('0' + i / 10) | ('0' + i % 10) << 8;
    return pairs;
  }();
  const auto pair = [](uint32_t number) -> uint64_t { return kPairs[number]; };
  const auto seconds = static_cast<uint32_t>(time / kSecond);
  const auto fraction = static_cast<uint32_t>(time % kSecond);
  const uint64_t low = 0xaf | pair(seconds / 3600 % 100) << 8 | uint64_t{':'} << 24 |
                       pair(seconds / 60 % 60) << 32 | uint64_t{':'} << 48 |
                       pair(seconds % 60) << 56;
  const uint64_t high = pair(seconds % 60) >> 8 | uint64_t{'.'} << 8 |
                        pair(fraction / 10'000) << 16 | pair(fraction / 100 % 100) << 32 |
                        pair(fraction % 100) << 48;
  return {low | Token::Bits{high} << 64, 16};
}

// These only guess, from any bytes. A guess is right if its token begins them.

inline size_t text_size_at(std::string_view bytes) {
  const auto front = static_cast<uint64_t>(Token::front_of(bytes));
  const uint64_t lead = front & 0xff;
  if (lead < 0xd9 || lead > 0xdb) return lead & 31;
  return __builtin_bswap32(static_cast<uint32_t>(front >> 8)) >> (32 - (8 << (lead - 0xd9)));
}

inline int64_t duration_at(std::string_view bytes) {
  const auto bits = static_cast<uint64_t>(Token::front_of(bytes) >> 8);
  const double rounded_up = std::bit_cast<double>(__builtin_bswap64(bits)) * 1000 + 0.5;
  const bool in_range = rounded_up >= 0 && rounded_up < static_cast<double>(kLongestTiming);
  return in_range ? static_cast<int64_t>(rounded_up) : 0;
}

inline int64_t start_at(std::string_view bytes) {
  if (bytes.size() < sizeof(Token::Bits)) return 0;
  const auto pair = [bytes](size_t at) { return (bytes[at] & 15) * 10 + (bytes[at + 1] & 15); };
  return pair(1) * kHour + pair(4) * kMinute + pair(7) * kSecond + pair(10) * int64_t{10'000} +
         pair(12) * int64_t{100} + pair(14);
}

}  // namespace jobcache
