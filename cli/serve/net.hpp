// The libraries that only `serve`, `--server` and `new-token` need: libmicrohttpd, libcurl and
// GnuTLS. They are loaded on first use, so that other commands start quickly and run without them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace jobcache::cli {

// Throws kInvalid if a library is missing.
void* net_symbol(const char* name);

// One of their functions:  JOBCACHE_NET(curl_easy_init)()
#define JOBCACHE_NET(function)                                           \
  ([] {                                                                  \
    static void* const address = ::jobcache::cli::net_symbol(#function); \
    return reinterpret_cast<decltype(&(function))>(address);             \
  }())

std::string sha256_of(std::string_view bytes);  // 64 hexadecimal digits.
std::string new_secret();                       // 256 random bits, likewise.

}  // namespace jobcache::cli
