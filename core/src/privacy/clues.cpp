#include "privacy/clues.hpp"

#if defined(__x86_64__)
#include <tmmintrin.h>
#endif
#include <strings.h>

#include <bit>
#include <cstdint>
#include <optional>

namespace jobcache {
namespace {

struct ClueWord {
  std::string_view text;  // In any case.
  Clue clue;
};

// Those that start alike stand together.
constexpr ClueWord kClueWords[] = {
    {"://", Clue::kUrl},        {"pass", Clue::kName},         {"passwd", Clue::kName},
    {"password", Clue::kName},  {"passphrase", Clue::kName},   {"_pwd", Clue::kName},
    {"secret", Clue::kName},    {"secretkey", Clue::kName},    {"token", Clue::kName},
    {"apikey", Clue::kName},    {"_key", Clue::kName},         {"-key", Clue::kName},
    {"orization", Clue::kName}, {"tified", Clue::kName},       {"private key", Clue::kPrivateKey},
    {"mysql", Clue::kCommand},  {"mysqldump", Clue::kCommand}, {"mysqladmin", Clue::kCommand},
    {"curl", Clue::kCommand},   {"arg", Clue::kField},         {"args", Clue::kField},
    {"jobcache", Clue::kField}, {"ule_|-", Clue::kField},      {"lt_|-", Clue::kField},
    {"bindpw", Clue::kName},    {"rootpw", Clue::kName}};

constexpr size_t kSieved = 4;  // Bytes at the start of a word.

// Each distinct start of a word has one of 16 bits. bits[half][i][n] says which of them may have a
// byte with the low nibble n at offset i. A letter's two cases have the same low nibble.
struct Sieve {
  uint8_t bits[2][kSieved][16] = {};
};

constexpr Sieve kSieve = [] {
  Sieve sieve;
  int bit = -1;
  std::string_view start = " ";
  for (const ClueWord& word : kClueWords) {
    if (!word.text.starts_with(start)) {
      start = word.text.substr(0, kSieved);
      bit += bit < 15 ? 1 : 0;  // Sharing a bit only lets more through.
    }
    for (size_t i = 0; i < kSieved; ++i) {
      for (int nibble = 0; nibble < 16; ++nibble) {
        if (i >= start.size() || (start[i] & 15) == nibble)
          sieve.bits[bit / 8][i][nibble] |= 1 << bit % 8;
      }
    }
  }
  return sieve;
}();

bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

std::optional<Clue> clue_starting(std::string_view rest) {
  if (rest.starts_with("://")) {
    constexpr size_t kLongestUser = 256;
    for (const char byte : rest.substr(3, kLongestUser)) {
      if (byte == ':') return Clue::kUrl;
      if (byte == '/') break;
    }
    return std::nullopt;
  }
  for (const auto& [text, clue] : kClueWords) {
    if ((text[0] | 0x20) != (rest[0] | 0x20) || rest.size() < text.size() ||
        strncasecmp(rest.data(), text.data(), text.size()) != 0) {
      continue;
    }
    const bool goes_on = rest.size() > text.size() && is_letter(rest[text.size()]);
    if (!goes_on || !is_letter(text.back())) return clue;
  }
  return std::nullopt;
}

bool passes_sieve(std::string_view rest) {
  unsigned low = 0xff;
  unsigned high = 0xff;
  for (size_t i = 0; i < kSieved && i < rest.size(); ++i) {
    low &= kSieve.bits[0][i][rest[i] & 15];
    high &= kSieve.bits[1][i][rest[i] & 15];
  }
  return (low | high) != 0;
}

#if defined(__x86_64__)
// The first place that passes the sieve, 16 at a time; or the first that is too near the end.
[[gnu::target("ssse3")]] size_t skip_quickly(std::string_view bytes, size_t at) {
  const auto* bits = reinterpret_cast<const __m128i*>(kSieve.bits);
  for (; at + 16 + kSieved <= bytes.size(); at += 16) {
    __m128i low = _mm_set1_epi8(-1);
    __m128i high = low;
#pragma GCC unroll 4
    for (size_t i = 0; i < kSieved; ++i) {
      __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data() + at + i));
      // A shuffle gives 0 for a byte above 127, but any byte may follow a word of three.
      if (i == kSieved - 1) block &= _mm_set1_epi8(15);
      low &= _mm_shuffle_epi8(_mm_loadu_si128(bits + i), block);
      high &= _mm_shuffle_epi8(_mm_loadu_si128(bits + kSieved + i), block);
    }
    const unsigned stopped = _mm_movemask_epi8(_mm_cmpeq_epi8(low | high, _mm_setzero_si128()));
    if (stopped != 0xffff) return at + std::countr_one(stopped);
  }
  return at;
}
#endif

}  // namespace

FoundClue find_clue(std::string_view bytes, size_t from) {
  for (size_t at = from; at < bytes.size(); ++at) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("ssse3")) at = skip_quickly(bytes, at);
#endif
    if (!passes_sieve(bytes.substr(at))) continue;
    if (const auto clue = clue_starting(bytes.substr(at))) return {at, *clue};
  }
  return {bytes.size(), Clue::kField};
}

}  // namespace jobcache
