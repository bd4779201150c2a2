// What the two directions of columns.hpp share: the steps of a column, and what its marks stand
// for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/hash.hpp"
#include "codec/timings.hpp"

namespace jobcache {

// A column is a series of steps: a size, that many bytes as they are, and one of these.
enum class Mark : uint8_t {
  kEnd,        // Of the run, of a body or of an sls.
  kText,       // A string's header, which is known
  kEndOfText,  // once this is reached.
  kEndOfKey,   // The same for a state's key. Its body is the next in the column of bodies.
  kMinion,
  kHost,  // The minion's id up to its first dot.
  kId,    // These two are parts of the state's key.
  kName,
  kSls,  // Is next in the column of keys.
  kRunNumber,
  kStart,
  kDuration,
};

struct Step {
  std::string_view bytes;
  Mark mark = Mark::kEnd;
};

inline constexpr uint8_t kLongStep = 255;  // As a size: the real one is in the next four bytes.

// In place of a body: it is that of the last state of the same function, if that was this short.
inline constexpr std::string_view kSameBody{"\0\0", 2};
inline constexpr size_t kLongestRepeatedBody = 512;

// A column that is cut short ends there.
[[gnu::always_inline]] inline Step take_step(std::string_view& column) {
  if (column.empty()) return {};
  uint32_t size = static_cast<uint8_t>(column[0]);
  size_t header = 1;
  if (size == kLongStep && column.size() > sizeof size) {
    std::memcpy(&size, &column[1], sizeof size);
    header += sizeof size;
  }
  if (header + size >= column.size()) return {};
  const Step step{{&column[header], size}, static_cast<Mark>(column[header + size])};
  column.remove_prefix(header + size + 1);
  return step;
}

// module_|-id_|-name_|-function
struct KeyParts {
  std::string_view id, name;
  size_t context = 0;  // The same for all states of one function.
  bool whole = false;

  KeyParts() = default;
  explicit KeyParts(std::string_view key) {
    const auto parts_at = [key](size_t at) { return std::memcmp(&key[at], "_|-", 3) == 0; };
    if (key.size() < 9) return;
    // The module and the function are short, so the outer two are looked for by hand.
    size_t first = 0;
    size_t last = key.size() - 3;
    while (first < last && !parts_at(first)) ++first;
    while (first < last && !parts_at(last)) --last;
    size_t second = first + 1;
    do {
      second = key.find('|', second + 1);
    } while (second <= last && !parts_at(second - 1));
    if (second > last) return;
    id = {&key[first + 3], &key[second - 1]};
    name = {&key[second + 2], &key[last]};
    context = hash(key.substr(last + 3), hash(key.substr(0, first))) % kStateContexts;
    whole = true;
  }
};

// What marks stand for at some point of a run.
struct Words {
  std::string_view minion, host;
  KeyParts key;
  size_t keys = 0;

  explicit Words(std::string_view id) : minion(id), host(id.substr(0, id.find('.'))) {}

  std::string_view operator[](Mark mark) const {
    return mark == Mark::kName     ? key.name
           : mark == Mark::kId     ? key.id
           : mark == Mark::kMinion ? minion
                                   : host;
  }
};

}  // namespace jobcache
