#pragma once

#include <cstdint>
#include <string_view>

namespace jobcache {

// XXH3. Stored digests and checksums rest on it, so it can never change.
uint64_t hash(std::string_view bytes, uint64_t seed = 0);

}  // namespace jobcache
