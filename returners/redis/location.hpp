// What a Redis URL says.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache::redis {

struct Address {
  std::string host;  // With port 0, the path of a Unix socket.
  int port = 0;

  auto operator<=>(const Address&) const = default;
  std::string text() const;
};

enum class Deployment { kSingle, kSentinel, kCluster };

struct Login {
  std::string user;
  std::string password;

  bool empty() const { return user.empty() && password.empty(); }
};

struct TlsSettings {
  // Paths of PEM files, or empty.
  std::string cas;
  std::string certificate;
  std::string key;
  bool verify = true;
  bool check_name = true;
};

struct Location {
  // Throws INVALID. No message repeats a part of the URL that could be a mistyped password.
  explicit Location(std::string_view text);

  Deployment deployment = Deployment::kSingle;
  std::vector<Address> hosts;  // The server, the sentinels or the cluster's seeds.
  std::string service;         // The name under which the sentinels know the primary.
  Login login;
  Login sentinel_login;  // If empty, a sentinel that asks for one gets `login`.
  std::optional<TlsSettings> tls;
  std::string prefix;
  int database = 0;
  int replicas = 0;  // How many must confirm a put.
};

}  // namespace jobcache::redis
