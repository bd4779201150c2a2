#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace jobcache {

// With "<minion>" wherever the minion's name stands as a word of its own.
std::string anonymous(std::string_view text, std::string_view minion);

// Equal for errors that are alike: a hash of the text, less the name of the minion that gave it and
// each word that holds a long number. Of a text with neither, it is hash().
uint64_t gist_of(std::string_view text, std::string_view minion, uint64_t seed = 0);

}  // namespace jobcache
