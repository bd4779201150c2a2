#include "base/gist.hpp"

#include <algorithm>
#include <cctype>

#include "base/hash.hpp"

namespace jobcache {
namespace {

constexpr int kDigitsOfLongNumber = 4;  // A pid or a unit's id, but no exit or HTTP status.

bool is_word_character(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; }

// Takes the first word off `text`, or else its first character.
std::string_view take_word(std::string_view& text) {
  const size_t size = std::ranges::find_if_not(text, is_word_character) - text.begin();
  const std::string_view word = text.substr(0, std::max<size_t>(size, 1));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

std::string anonymous(std::string_view text, std::string_view minion) {
  if (minion.empty() || text.find(minion) == std::string_view::npos) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const bool named = text.starts_with(minion) &&
                       (text.size() == minion.size() || !is_word_character(text[minion.size()]));
    if (named) text.remove_prefix(minion.size());
    out += named ? "<minion>" : take_word(text);
  }
  return out;
}

uint64_t gist_of(std::string_view text, std::string_view minion, uint64_t seed) {
  const std::string unnamed = anonymous(text, minion);
  std::string gist;
  for (std::string_view rest = unnamed; !rest.empty();) {
    const std::string_view word = take_word(rest);
    const auto digits = std::ranges::count_if(word, [](char c) { return c >= '0' && c <= '9'; });
    gist += digits >= kDigitsOfLongNumber ? "#" : word;
  }
  return hash(gist, seed);
}

}  // namespace jobcache
