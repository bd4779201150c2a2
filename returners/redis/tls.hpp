// TLS on a socket that never blocks. rediss.so has it from tls.cpp, and redis.so refuses it.
#pragma once

#include <openssl/ssl.h>
#include <sys/types.h>

#include <memory>

#include "location.hpp"

namespace jobcache::redis {

struct FreeOpenSsl {
  void operator()(SSL_CTX* context) const;
  void operator()(SSL* session) const;
};

// The certificates that a store's connections share. They take long to read, so that is done at
// first use, and again only after a failure, which a renewed file may mend.
class Certificates {
 public:
  explicit Certificates(TlsSettings settings) : settings_(std::move(settings)) {}

  const TlsSettings& settings() const { return settings_; }
  SSL_CTX* context();
  void doubt() { context_.reset(); }

 private:
  TlsSettings settings_;
  std::unique_ptr<SSL_CTX, FreeOpenSsl> context_;
};

// Throws Outage for whatever TLS itself objects to. `certificates` must outlive it.
class Tls {
 public:
  Tls(Certificates& certificates, int socket, const Address& server);

  // Returns the poll(2) event to wait for before calling again, or 0 when it is done.
  int shake_hands();
  // As send(2) and recv(2). After EAGAIN, the next send must begin with the same bytes.
  ssize_t send(std::string_view bytes);
  ssize_t receive(char* buffer, size_t size);

 private:
  ssize_t outcome(int result);
  [[noreturn]] void refuse();

  Certificates* certificates_;
  std::string server_;
  std::unique_ptr<SSL, FreeOpenSsl> session_;
};

}  // namespace jobcache::redis
