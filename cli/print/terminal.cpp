#include "print/terminal.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "base/text.hpp"

namespace jobcache::cli {
namespace {

std::string_view first_character(std::string_view text) {
  return text.substr(0, std::max<size_t>(1, utf8_size(text)));
}

size_t character_width(std::string_view character) {
  if (character.size() == 1) return 1;
  // Output is UTF-8 whatever the user's locale says.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(code_point(character)));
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
  size_t width = 0;
  while (!text.empty()) {
    const std::string_view character = first_character(text);
    width += character_width(character);
    text.remove_prefix(character.size());
  }
  return width;
}

std::string cut_to(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t taken = 1; end < text.size();) {
    const std::string_view character = first_character(text.substr(end));
    taken += character_width(character);
    if (taken > width) break;
    end += character.size();
  }
  return concat(text.substr(0, end), "…");
}

std::string cut_to_bytes(std::string_view text, size_t size) {
  if (text.size() <= size) return std::string(text);
  size_t end = 0;
  for (size_t next = 0; next <= size; next += first_character(text.substr(next)).size()) end = next;
  return concat(text.substr(0, end), "…");
}

char32_t code_point(std::string_view character) {
  if (character.size() == 1) return static_cast<unsigned char>(character[0]);
  char32_t code = character[0] & (0x7f >> character.size());
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3f);
  return code;
}

}  // namespace jobcache::cli
