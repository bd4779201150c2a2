#define XXH_INLINE_ALL
#include <xxhash.h>

#include "encoding.hpp"

namespace jobcache::file {

uint64_t checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace jobcache::file
