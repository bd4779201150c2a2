// jobcache.serve, jobcache.access and jobcache.salt_api. docs/access.md describes them.
#pragma once

#include <jobcache/grant.hpp>
#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/value.hpp"

namespace jobcache::cli {

struct AccessEntry {
  std::string name;  // With token_sha256; or else there are users.
  std::string token_sha256;
  std::vector<std::string> users;  // Globs.
  Grant grant;
};

struct SaltApi {
  std::string url;  // Empty: nobody signs in with a password.
  std::string eauth = "pam";
  std::string ca_file;
};

struct ServeSettings {
  std::string listen = "127.0.0.1:4580";
  std::string tls_cert;  // Paths.
  std::string tls_key;
  bool tls_by_proxy = false;
  std::string user_header;  // In lower case.
  Duration session = 12 * kHour;
  Duration request_timeout = 5 * kMinute;

  std::optional<std::vector<AccessEntry>> access;
  SaltApi salt_api;

  bool is_https() const { return tls_by_proxy || !tls_cert.empty(); }
};

// From a master's whole configuration. Throws kInvalid for any setting that is unknown or wrong:
// a server must not start with grants that are not as they were meant.
ServeSettings serve_settings(Value config);

}  // namespace jobcache::cli
