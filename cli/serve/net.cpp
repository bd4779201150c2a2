#include "serve/net.hpp"

#include <dlfcn.h>
#include <gnutls/crypto.h>
#include <unistd.h>

#include <array>
#include <jobcache/setup.hpp>
#include <stdexcept>

#include "base/text.hpp"

namespace jobcache::cli {
namespace {

using Bits256 = std::array<unsigned char, 32>;

std::string digits_of(const Bits256& bits) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const unsigned char byte : bits) digits += {kDigits[byte >> 4], kDigits[byte & 15]};
  return digits;
}

}  // namespace

// The module has no code. It is linked with the libraries, and so names them as each package does.
void* net_symbol(const char* name) {
  void* const module = dlopen((own_plugin_folder() + "/net/net.so").c_str(), RTLD_NOW);
  void* const address = module != nullptr ? dlsym(module, name) : nullptr;
  if (address != nullptr) return address;
  throw Error(Error::kInvalid,
              concat("this needs libmicrohttpd and libcurl; install them (", dlerror(), ")"));
}

std::string sha256_of(std::string_view bytes) {
  Bits256 digest{};
  if (JOBCACHE_NET(gnutls_hash_fast)(GNUTLS_DIG_SHA256, bytes.data(), bytes.size(),
                                     digest.data()) != 0) {
    throw std::runtime_error("GnuTLS cannot compute SHA-256");
  }
  return digits_of(digest);
}

std::string new_secret() {
  Bits256 bits{};
  if (getentropy(bits.data(), bits.size()) != 0) throw std::runtime_error("no random bytes");
  return digits_of(bits);
}

}  // namespace jobcache::cli
