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

}  // namespace jobcache::cli
