// POSTs to one URL, on a connection that is kept.
#pragma once

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

namespace jobcache::http {

struct Response {
  long status = 0;
  std::chrono::seconds retry_after{};
  std::string start;  // Of the body.
};

// Throws UNAVAILABLE if no response comes. No message has more of the URL than its host, nor
// anything of a header or a body: any of them may hold a token.
class Endpoint {
 public:
  // Throws INVALID. Without `ca_file`, the system's CAs are trusted. Without `proxy`, the
  // environment's applies.
  Endpoint(const char* url, const std::string& ca_file, const std::string& proxy);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  Response post(const std::vector<std::string>& headers, std::string_view body,
                std::chrono::milliseconds timeout);
  // Connects, checks the certificate, and sends nothing.
  void reach(std::chrono::milliseconds timeout);

 private:
  template <class Value>
  void set(CURLoption option, Value value);
  void perform(std::chrono::milliseconds timeout);

  std::array<char, CURL_ERROR_SIZE> complaint_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{nullptr, curl_easy_cleanup};
};

}  // namespace jobcache::http
