// A sink's message in words, for a person who is alerted.
#pragma once

#include <jobcache/plugin.h>

#include <string>

#include "base/value.hpp"
#include "facts/fact.hpp"

namespace jobcache {

// A headline, and a few lines on what failed. Printable but for the line ends.
std::string message_text(Kind kind, const jobcache_columns& columns, Value data);

}  // namespace jobcache
