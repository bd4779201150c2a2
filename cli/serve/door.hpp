// Who is asking, and what they were granted: tokens, sessions, and signing in.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "serve/http_server.hpp"
#include "serve/settings.hpp"

namespace jobcache::cli {

struct Reader {
  std::string name;  // For the log: "token ci" or "user alice".
  Grant grant;       // The union of theirs. No minions: they have none.
  bool has_session = false;
};

// One line of the server's log, with the time, on standard error. Any bytes are safe in it.
void log_line(std::string_view text);

// Safe across threads. Sessions live in memory, so a restart ends them all.
class Door {
 public:
  // `address` names the cookie, since a browser shares cookies between the ports of one host.
  Door(const ServeSettings& settings, const std::string& address);

  // Without jobcache.access, the token that gives everything while this server runs.
  const std::string& token_of_run() const { return token_of_run_; }

  std::optional<Reader> reader_of(const HttpRequest& request);

  // The form has `token`, or `user` and `password`. It leads on to `next`, a path of this server.
  HttpResponse sign_in(const HttpRequest& request, const Fields& form);
  HttpResponse sign_out(const HttpRequest& request);
  HttpResponse sign_in_page(int status, std::string_view next, std::string_view problem = {}) const;

 private:
  struct Session {
    Reader reader;
    Time ends = 0;
  };
  struct Failures {
    int count = 0;
    Time last = 0;
  };

  std::optional<Reader> reader_with_token(std::string_view token) const;
  Reader reader_named(const std::string& user) const;
  Duration take_turn(const std::string& user, const std::string& peer);
  HttpResponse begin_session(const Reader& reader, std::string_view next);
  std::string session_key(const HttpRequest& request) const;
  HttpResponse redirect(std::string_view next, std::string_view secret, Duration life) const;

  const ServeSettings& settings_;
  std::string cookie_name_;
  std::string token_of_run_;
  std::vector<AccessEntry> entries_;

  std::mutex mutex_;
  std::map<std::string, Session> sessions_;   // By the SHA-256 of the cookie.
  std::map<std::string, Failures> failures_;  // By user, and by address.
};

}  // namespace jobcache::cli
