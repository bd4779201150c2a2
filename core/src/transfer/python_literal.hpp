#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace jobcache {

// Undoes Python's str(), to msgpack: of a dict, a list, True, False or None. Any other text stays
// text, since the result "5" cannot be told from the number.
std::string from_python(std::string_view text, int64_t max_depth);

}  // namespace jobcache
