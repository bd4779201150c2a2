// Takes the place of tls.cpp in redis.so.
#include <jobcache/plugin.hpp>

#include "tls.hpp"

namespace jobcache::redis {
namespace {

[[noreturn]] void refuse_tls() {
  throw plugin::Failure(JOBCACHE_PLUGIN_INVALID, "redis.so has no TLS; rediss:// needs rediss.so");
}

}  // namespace

void FreeOpenSsl::operator()(SSL_CTX*) const {}
void FreeOpenSsl::operator()(SSL*) const {}

Tls::Tls(Certificates& certificates, int, const Address&) : certificates_(&certificates) {
  refuse_tls();
}
int Tls::shake_hands() { refuse_tls(); }
ssize_t Tls::send(std::string_view) { refuse_tls(); }
ssize_t Tls::receive(char*, size_t) { refuse_tls(); }

}  // namespace jobcache::redis
