#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/text.hpp"
#include "serve/http_server.hpp"

namespace jobcache::cli {
namespace {

Error cannot_listen(const std::string& address, std::string_view cause) {
  return {Error::kInvalid, concat("cannot listen on ", in_quotes(address), ": ", cause)};
}

}  // namespace

Listener::Listener(const std::string& address, bool has_tls) : address_(address) {
  address.starts_with("unix:") ? bind_unix() : bind_tcp(has_tls);
  if (listen(socket_, SOMAXCONN) != 0) throw cannot_listen(address_, std::strerror(errno));
}

Listener::~Listener() {
  close(socket_);
  if (is_unix()) unlink(path_.c_str());
}

void Listener::bind_unix() {
  const std::string path = address_.substr(address_.find(':') + 1);
  sockaddr_un name{.sun_family = AF_UNIX};
  if (!path.starts_with('/') || path.size() >= sizeof name.sun_path) {
    throw cannot_listen(address_, "give an absolute path of at most 107 bytes");
  }
  path.copy(name.sun_path, path.size());
  const auto* any = reinterpret_cast<const sockaddr*>(&name);
  socket_ = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  // A socket that refuses connections was left by a server that was killed.
  struct stat found {};
  if (lstat(path.c_str(), &found) == 0 && S_ISSOCK(found.st_mode)) {
    if (connect(socket_, any, sizeof name) == 0) throw cannot_listen(address_, "it is in use");
    if (errno == ECONNREFUSED) unlink(path.c_str());
  }
  // Whoever can connect may name a user, so only the owner and the group can.
  const mode_t usual = umask(0117);
  const int failed = bind(socket_, any, sizeof name);
  umask(usual);
  if (failed != 0) throw cannot_listen(address_, std::strerror(errno));
  path_ = path;
}

void Listener::bind_tcp(bool has_tls) {
  const size_t colon = address_.rfind(':');
  const std::string written = address_.substr(0, colon);
  const std::string port = colon == std::string::npos ? "" : address_.substr(colon + 1);
  if (written.empty() || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos || std::stoi(port) > 65535) {
    throw cannot_listen(address_, "write it like 127.0.0.1:4580, [::1]:4580 or unix:/run/x.sock");
  }
  const std::string host = written.starts_with('[') ? written.substr(1, colon - 2) : written;
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int failed = getaddrinfo(host.c_str(), port.c_str(), &wanted, &first)) {
    throw cannot_listen(address_, gai_strerror(failed));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, freeaddrinfo);
  char text[NI_MAXHOST] = {};
  getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  if (!has_tls && !std::string_view(text).starts_with("127.") && std::string_view(text) != "::1") {
    throw cannot_listen(address_,
                        "it is not loopback, so it needs TLS. In jobcache.serve, set tls_cert and "
                        "tls_key, or tls_by_proxy: True if a proxy provides it");
  }
  socket_ = ::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (bind(socket_, found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(socket_, found->ai_addr, &found->ai_addrlen) != 0) {
    throw cannot_listen(address_, std::strerror(errno));
  }
  getnameinfo(found->ai_addr, found->ai_addrlen, nullptr, 0, text, sizeof text, NI_NUMERICSERV);
  address_ = concat(written, ":", std::string_view(text));
}

}  // namespace jobcache::cli
