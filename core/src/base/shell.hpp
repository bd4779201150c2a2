#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace jobcache {

// As one word of a command that an operator may paste: in quotes, unless it needs none.
inline std::string for_shell(std::string_view word) {
  const auto harmless = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./,:=@+").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, harmless)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word)
    quoted += letter == '\'' ? std::string("'\\''") : std::string{letter};
  return quoted + "'";
}

}  // namespace jobcache
