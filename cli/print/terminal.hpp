// Measuring and cutting text for a terminal.
#pragma once

#include <string>
#include <string_view>

namespace jobcache::cli {

// COLUMNS if set, else the width of the terminal at `descriptor`.
size_t terminal_width(int descriptor);

// The columns that printable text takes.
size_t width_of(std::string_view text);

// `text` if it fits in `width` columns, else its beginning and an ellipsis.
std::string cut_to(std::string_view text, size_t width);

// Likewise, but by bytes, and never within a character.
std::string cut_to_bytes(std::string_view text, size_t size);

// Of a string that is one well-formed UTF-8 character.
char32_t code_point(std::string_view character);

}  // namespace jobcache::cli
