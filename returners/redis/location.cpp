#include "location.hpp"

#include <sys/un.h>

#include <jobcache/url.hpp>

namespace jobcache::redis {
namespace {

using plugin::concat;

[[noreturn]] void refuse(const std::string& message) {
  throw plugin::Failure(JOBCACHE_PLUGIN_INVALID, message);
}

int number(std::string_view text, std::string_view what, int least, int most) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    refuse(concat(what, " in the URL must be a number from ", least, " to ", most));
  }
  return value;
}

Address address(std::string_view text, int port) {
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    port = number(text.substr(colon + 1), "a port", 1, 65535);
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (bracketed) text = text.substr(1, text.size() - 2);
  if (text.empty() || (!bracketed && text.find(':') != std::string_view::npos)) {
    refuse("the URL needs a host, as in redis://cache.example.com:6379/0 or redis://[::1]");
  }
  return {std::string(text), port};
}

std::vector<Address> addresses(std::string_view text, int default_port) {
  std::vector<Address> found;
  for (size_t from = 0; from <= text.size();) {
    const size_t to = std::min(text.find(',', from), text.size());
    found.push_back(address(text.substr(from, to - from), default_port));
    from = to + 1;
  }
  return found;
}

// Braces would move a key to another slot, and globs would match other stores' keys.
bool fits_prefix(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '-' || c == '.' || c == ':';
}

// The names and values are redis-py's.
TlsSettings tls_in(const plugin::Url& url) {
  const auto is_on = [&](const char* name, std::string_view on, std::string_view off) {
    std::string value = url.parameter(name, on);
    for (char& letter : value) letter |= 'a' ^ 'A';  // Lower case.
    if (value != on && value != off) refuse(concat(name, " in the URL must be ", on, " or ", off));
    return value == on;
  };
  TlsSettings tls{url.parameter("ssl_ca_certs"), url.parameter("ssl_certfile"),
                  url.parameter("ssl_keyfile"), is_on("ssl_cert_reqs", "required", "none"),
                  is_on("ssl_check_hostname", "true", "false")};
  if (tls.certificate.empty() && !tls.key.empty()) refuse("ssl_keyfile needs ssl_certfile too");
  return tls;
}

}  // namespace

std::string Address::text() const {
  if (port == 0) return host;
  return host.find(':') == std::string::npos ? concat(host, ":", port)
                                             : concat("[", host, "]:", port);
}

Location::Location(std::string_view text) {
  const plugin::Url url(text);
  const std::string variant = url.scheme.substr(std::min(url.scheme.find('+'), url.scheme.size()));
  std::vector<std::string_view> known{"prefix", "replicas"};
  if (url.scheme.starts_with("rediss") && variant != "+unix") {
    known.insert(known.end(), {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs",
                               "ssl_check_hostname"});
    tls = tls_in(url);
  }
  std::string path = url.path.empty() ? "" : url.path.substr(1);
  if (url.scheme == "redis+unix") {
    known.emplace_back("db");
    if (!url.hosts.empty() || path.empty() || path.find('\0') != std::string::npos ||
        url.path.size() >= sizeof(sockaddr_un::sun_path)) {
      refuse("give the socket's absolute path, of 107 bytes at most: redis+unix:///run/redis.sock");
    }
    hosts = {{url.path, 0}};
    path = url.parameter("db");
  } else if (variant.empty()) {
    hosts = addresses(url.hosts, 6379);
    if (hosts.size() > 1) {
      refuse("redis:// takes one host; for several, use redis+sentinel:// or redis+cluster://");
    }
  } else if (variant == "+sentinel") {
    known.insert(known.end(), {"sentinel_username", "sentinel_password"});
    sentinel_login = {url.parameter("sentinel_username"), url.parameter("sentinel_password")};
    deployment = Deployment::kSentinel;
    hosts = addresses(url.hosts, 26379);
    service = path.substr(0, path.find('/'));
    path.erase(0, service.size() + 1);
    if (service.empty()) {
      refuse("the URL needs the primary's name, as in redis+sentinel://one,two,three/mymaster");
    }
  } else if (variant == "+cluster") {
    deployment = Deployment::kCluster;
    hosts = addresses(url.hosts, 6379);
    if (!path.empty() && path != "0") {
      refuse("Redis Cluster has only database 0; keep stores apart with ?prefix=NAME");
    }
  } else {
    refuse(concat("unknown scheme ", url.scheme,
                  "://; use redis://, redis+unix://, redis+sentinel:// or redis+cluster://, or for "
                  "TLS rediss:// and the like"));
  }
  url.allow_only(known);
  login = {url.user, url.password};
  if (url.password.empty() && text.find(":@") == std::string_view::npos) login = {"", url.user};
  if (!path.empty()) database = number(path, "the database", 0, INT32_MAX);
  replicas = number(url.parameter("replicas", "0"), "replicas", 0, 100);
  prefix = url.parameter("prefix", "jobcache");
  if (prefix.empty() || !std::all_of(prefix.begin(), prefix.end(), fits_prefix)) {
    refuse("the prefix must be one or more letters, digits or the marks _ - . :");
  }
}

}  // namespace jobcache::redis
