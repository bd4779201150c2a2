#include "print/terminal.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "base/text.hpp"

namespace jobcache::cli {
namespace {

size_t character_width(const Character& character) {
  if (character.bytes.size() == 1) return 1;
  // Output is UTF-8 whatever the user's locale says.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(character.code));
  uselocale(before);
  return width < 0 ? 1 : width;
}

}  // namespace

size_t terminal_width(int descriptor) {
  if (const char* columns = std::getenv("COLUMNS"); columns != nullptr && std::atoi(columns) > 0) {
    return std::atoi(columns);
  }
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

size_t width_of(std::string_view text) {
  if (is_plain_ascii(text)) return text.size();
  size_t width = 0;
  while (!text.empty()) width += character_width(take_character(text));
  return width;
}

std::string cut_to(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  std::string kept;
  for (size_t taken = 1; !text.empty();) {
    const Character next = take_character(text);
    taken += character_width(next);
    if (taken > width) break;
    kept += next.bytes;
  }
  return kept + "…";
}

}  // namespace jobcache::cli
