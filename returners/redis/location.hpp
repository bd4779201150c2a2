// What a Redis URL says.
#pragma once

#include <compare>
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

struct Location {
  // Throws INVALID. No message repeats a part of the URL that could be a mistyped password.
  explicit Location(std::string_view text);

  Deployment deployment = Deployment::kSingle;
  std::vector<Address> hosts;  // The server, the sentinels or the cluster's seeds.
  std::string service;         // The name under which the sentinels know the primary.
  std::string user;
  std::string password;
  std::string prefix;
  int database = 0;
  int replicas = 0;  // How many must confirm a put.
};

}  // namespace jobcache::redis
