#include "tls.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <jobcache/system_cas.hpp>

#include "connection.hpp"

namespace jobcache::redis {
namespace {

using plugin::concat;

// The first of this thread's errors. None is left behind for Python's ssl module to trip over.
std::string openssl_complaint() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(error) == ERR_LIB_SYS) {
    return std::generic_category().message(ERR_GET_REASON(error));
  }
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "the connection was closed";
}

// Writes to the socket of another BIO. OpenSSL's own way would raise SIGPIPE.
BIO* quiet_writer(BIO* reader) {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "jobcache");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_write(made, [](BIO* self, const char* bytes, int size) {
      const auto socket =
          static_cast<int>(BIO_get_fd(static_cast<BIO*>(BIO_get_data(self)), nullptr));
      const auto sent = static_cast<int>(::send(socket, bytes, size, MSG_NOSIGNAL));
      BIO_clear_retry_flags(self);
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) BIO_set_retry_write(self);
      return sent;
    });
    BIO_meth_set_ctrl(made,
                      [](BIO*, int what, long, void*) { return what == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* writer = BIO_new(method);
  if (writer == nullptr) throw std::bad_alloc();
  BIO_set_data(writer, reader);
  BIO_set_init(writer, 1);
  return writer;
}

}  // namespace

void FreeOpenSsl::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void FreeOpenSsl::operator()(SSL* session) const { SSL_free(session); }

SSL_CTX* Certificates::context() {
  if (context_) return context_.get();
  ERR_clear_error();
  std::unique_ptr<SSL_CTX, FreeOpenSsl> owner(SSL_CTX_new(TLS_client_method()));
  SSL_CTX* made = owner.get();
  if (made == nullptr) throw Outage(concat("cannot start OpenSSL: ", openssl_complaint()));
  SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
  SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_verify(made, settings_.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  // Or it would ask on the terminal for an encrypted key's password.
  SSL_CTX_set_default_passwd_cb(made, [](char*, int, int, void*) { return 0; });

  // An outage, since a file can be missing for a moment while it is renewed.
  const auto check = [](int result, std::string_view parameter, const std::string& path) {
    if (result == 1) return;
    throw Outage(concat("cannot use ", path, " as ", parameter, ": ", openssl_complaint(),
                        "; name an unencrypted PEM file that this user may read"));
  };
  const auto& [cas, certificate, given_key, verify, check_name] = settings_;
  if (!cas.empty()) {
    check(SSL_CTX_load_verify_locations(made, cas.c_str(), nullptr), "ssl_ca_certs", cas);
  } else if (verify &&
             SSL_CTX_load_verify_locations(made, system_ca_file().c_str(), nullptr) != 1) {
    SSL_CTX_set_default_verify_paths(made);
  }
  if (!certificate.empty()) {
    const std::string& key = given_key.empty() ? certificate : given_key;
    check(SSL_CTX_use_certificate_chain_file(made, certificate.c_str()), "ssl_certfile",
          certificate);
    check(SSL_CTX_use_PrivateKey_file(made, key.c_str(), SSL_FILETYPE_PEM), "ssl_keyfile", key);
  }
  context_ = std::move(owner);
  return made;
}

Tls::Tls(Certificates& certificates, int socket, const Address& server)
    : certificates_(&certificates),
      server_(server.text()),
      session_(SSL_new(certificates.context())) {
  SSL* session = session_.get();
  BIO* reader = session != nullptr ? BIO_new_socket(socket, BIO_NOCLOSE) : nullptr;
  if (reader == nullptr) throw std::bad_alloc();
  SSL_set0_rbio(session, reader);
  SSL_set0_wbio(session, quiet_writer(reader));

  const char* host = server.host.c_str();
  X509_VERIFY_PARAM* expected = SSL_get0_param(session);
  if (X509_VERIFY_PARAM_set1_ip_asc(expected, host) != 1) {
    SSL_set_tlsext_host_name(session, host);
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (certificates.settings().check_name && SSL_set1_host(session, host) != 1) refuse();
  } else if (!certificates.settings().check_name) {
    X509_VERIFY_PARAM_set1_ip(expected, nullptr, 0);
  }
}

int Tls::shake_hands() {
  ERR_clear_error();
  const int result = SSL_connect(session_.get());
  if (result == 1) return 0;
  const int error = SSL_get_error(session_.get(), result);
  if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) refuse();
  return error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
}

ssize_t Tls::send(std::string_view bytes) {
  ERR_clear_error();
  const auto size = static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX));
  return outcome(SSL_write(session_.get(), bytes.data(), size));
}

ssize_t Tls::receive(char* buffer, size_t size) {
  ERR_clear_error();
  return outcome(SSL_read(session_.get(), buffer, static_cast<int>(size)));
}

ssize_t Tls::outcome(int result) {
  if (result > 0) return result;
  const int error = SSL_get_error(session_.get(), result);
  // In TLS 1.3, a server objects to our certificate only after the handshake, with an alert.
  if (error == SSL_ERROR_SSL && ERR_GET_REASON(ERR_peek_error()) >= SSL_AD_REASON_OFFSET) refuse();
  ERR_clear_error();
  errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : ECONNRESET;
  return -1;
}

void Tls::refuse() {
  certificates_->doubt();
  const std::string complaint = openssl_complaint();
  const long verdict = SSL_get_verify_result(session_.get());
  if (verdict == X509_V_OK || !certificates_->settings().verify) {
    throw Outage(concat("TLS with Redis at ", server_, " failed: ", complaint,
                        "; check that this is its tls-port, and ssl_certfile if it asks for one"));
  }
  const bool of_name =
      verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
  throw Outage(concat("the certificate of Redis at ", server_,
                      " is refused: ", X509_verify_cert_error_string(verdict),
                      of_name ? "; reach it by a host name that the certificate has"
                              : "; check its dates, and name its CA's file as ssl_ca_certs"));
}

}  // namespace jobcache::redis
