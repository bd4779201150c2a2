#include "base/gist.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/hash.hpp"

namespace jobcache {
namespace {

constexpr int kDigitsOfLongNumber = 4;  // A pid or a unit's id, but no exit or HTTP status.

bool is_word_character(char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; }

}  // namespace

uint64_t gist_of(std::string_view text, std::string_view minion, uint64_t seed) {
  std::string gist;
  while (!text.empty()) {
    const bool named = !minion.empty() && text.starts_with(minion) &&
                       (text.size() == minion.size() || !is_word_character(text[minion.size()]));
    const size_t word = std::ranges::find_if_not(text, is_word_character) - text.begin();
    const std::string_view taken =
        text.substr(0, std::max<size_t>(named ? minion.size() : word, 1));
    const auto digits = std::ranges::count_if(taken, [](char c) { return c >= '0' && c <= '9'; });
    gist += named || digits >= kDigitsOfLongNumber ? "#" : taken;
    text.remove_prefix(taken.size());
  }
  return hash(gist, seed);
}

}  // namespace jobcache
