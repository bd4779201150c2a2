// An HTTP server on libmicrohttpd, with a thread for each connection, and the limits that keep one
// client from holding up another. It knows nothing of jobs.
#pragma once

#include <functional>
#include <jobcache/job.hpp>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "serve/screen.hpp"

namespace jobcache::cli {

struct HttpRequest {
  std::string method;                          // HEAD comes as GET.
  std::string path;                            // Still encoded.
  std::string query;                           // Likewise, without the "?".
  std::map<std::string, std::string> headers;  // By lower-case name. Repeats are joined by ", ".
  std::string peer;                            // Its address; "unix" on a Unix socket.
  std::string body;

  std::string_view header(const std::string& name) const;
  std::string target() const { return query.empty() ? path : path + "?" + query; }
};

struct HttpResponse {
  int status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body;
  Fields headers;
  // If set, it is called for what follows `body` until it gives nothing. It may block. It is
  // destroyed when the client has gone.
  std::function<std::string()> more;
};

std::string url_decoded(std::string_view text);
Fields fields_in(std::string_view query_or_form);

// Listens once it is made. Throws kInvalid if it cannot.
class Listener {
 public:
  // HOST:PORT, [HOST]:PORT or unix:PATH. Without `has_tls`, a HOST must be loopback.
  Listener(const std::string& address, bool has_tls);
  Listener(const Listener&) = delete;
  ~Listener();

  int socket() const { return socket_; }
  bool is_unix() const { return !path_.empty(); }
  const std::string& address() const { return address_; }  // With the real port, if 0 was asked.

 private:
  void bind_unix();
  void bind_tcp(bool has_tls);

  std::string address_;
  std::string path_;
  int socket_ = -1;
};

class HttpServer {
 public:
  struct Settings {
    std::string certificate;  // PEM. With these two it speaks TLS.
    std::string key;
    Duration time_to_ask = 0;     // For a whole request to arrive.
    Duration time_to_answer = 0;  // From then until its answer has been read.
    // These are called on many threads at once. The first sees the request before its body.
    std::function<size_t(const HttpRequest&)> largest_body;
    std::function<HttpResponse(const HttpRequest&)> answer;
  };

  HttpServer(const Listener& listener, Settings settings);  // Serves until it is destroyed.
  ~HttpServer();

  void close_overdue();  // Call it a few times a second.

 private:
  struct Daemon;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace jobcache::cli
