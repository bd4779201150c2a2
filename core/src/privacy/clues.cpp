#include "privacy/clues.hpp"

#if defined(__x86_64__)
#include <tmmintrin.h>
#endif
#include <strings.h>

#include <array>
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

constexpr bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

// Has a bit for each word. kWordsWith[i][b] are those that may have the byte b at offset i.
static_assert(std::size(kClueWords) <= 32);
constexpr auto kWordsWith = [] {
  std::array<std::array<uint32_t, 256>, kSieved> words{};
  for (size_t word = 0; word < std::size(kClueWords); ++word) {
    const std::string_view text = kClueWords[word].text;
    for (size_t i = 0; i < kSieved; ++i) {
      for (int byte = 0; byte < 256; ++byte) {
        if (i >= text.size() || text[i] == (byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte))
          words[i][byte] |= 1U << word;
      }
    }
  }
  return words;
}();

bool names_user(std::string_view after_scheme) {
  constexpr size_t kLongestUser = 256;
  for (const char byte : after_scheme.substr(0, kLongestUser)) {
    if (byte == ':' || byte == '/') return byte == ':';
  }
  return false;
}

// The first of `words` that `rest` begins with.
std::optional<Clue> clue_among(uint32_t words, std::string_view rest) {
  for (; words != 0; words &= words - 1) {
    const auto& [text, clue] = kClueWords[std::countr_zero(words)];
    if (rest.size() < text.size() || strncasecmp(rest.data(), text.data(), text.size()) != 0)
      continue;
    const std::string_view after = rest.substr(text.size());
    const bool goes_on = is_letter(text.back()) && !after.empty() && is_letter(after[0]);
    if (clue == Clue::kUrl ? names_user(after) : !goes_on) return clue;
  }
  return std::nullopt;
}

[[gnu::always_inline]] inline std::optional<Clue> clue_at(std::string_view bytes, size_t at) {
  uint32_t words = UINT32_MAX;
#pragma GCC unroll 4
  for (size_t i = 0; i < kSieved; ++i) {
    words &= kWordsWith[i][at + i < bytes.size() ? static_cast<uint8_t>(bytes[at + i]) : 0];
  }
  return words != 0 ? clue_among(words, bytes.substr(at)) : std::nullopt;
}

#if defined(__x86_64__)
// A coarser table, for 16 places at a time. Each distinct start of a word has one of 16 bits.
// bits[half][i][n] says which of them may have a byte with the low nibble n at offset i. A letter's
// two cases have the same low nibble.
struct Sieve {
  alignas(16) uint8_t bits[2][kSieved][16] = {};
};

constexpr Sieve kSieve = [] {
  Sieve sieve;
  int starts = -1;
  std::string_view start = " ";
  for (const ClueWord& word : kClueWords) {
    if (!word.text.starts_with(start)) {
      start = word.text.substr(0, kSieved);
      ++starts;
    }
    const int bit = starts < 16 ? starts : starts - 15;  // Sharing a bit only lets more through.
    for (size_t i = 0; i < kSieved; ++i) {
      for (int nibble = 0; nibble < 16; ++nibble) {
        if (i >= start.size() || (start[i] & 15) == nibble)
          sieve.bits[bit / 8][i][nibble] |= 1 << bit % 8;
      }
    }
  }
  return sieve;
}();

// The first place with a clue, or else the first that is too near the end.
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
      low &= _mm_shuffle_epi8(bits[i], block);
      high &= _mm_shuffle_epi8(bits[kSieved + i], block);
    }
    unsigned passed = _mm_movemask_epi8(_mm_cmpeq_epi8(low | high, _mm_setzero_si128())) ^ 0xffff;
    for (; passed != 0; passed &= passed - 1) {
      if (const size_t place = at + std::countr_zero(passed); clue_at(bytes, place)) return place;
    }
  }
  return at;
}
#endif

}  // namespace

FoundClue find_clue(std::string_view bytes, size_t from) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("ssse3")) from = skip_quickly(bytes, from);
#endif
  for (size_t at = from; at < bytes.size(); ++at) {
    if (const auto clue = clue_at(bytes, at)) return {at, *clue};
  }
  return {bytes.size(), Clue::kField};
}

}  // namespace jobcache
