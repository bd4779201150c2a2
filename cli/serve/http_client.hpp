// One POST through libcurl, for a request that carries a token or a password.
#pragma once

#include <functional>
#include <jobcache/error.hpp>
#include <jobcache/job.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache::cli {

// Throws kInvalid, calling it `name`, unless `url` is https://, or http:// on loopback.
void check_private_url(const std::string& url, std::string_view name);

struct HttpPost {
  std::string url;
  std::vector<std::string> headers;
  std::string body;
  std::string ca_file;   // Without one, the system's authorities are trusted.
  Duration silence = 0;  // Gives up when nothing has come for so long.
};

// Gives the reply's body to `receive` as it comes, with the HTTP status. Follows no redirect.
// Throws what `receive` throws, kInvalid for a server that can't be trusted, and else kUnavailable.
long send_post(const HttpPost& post,
               const std::function<void(long status, std::string_view bytes)>& receive);

}  // namespace jobcache::cli
