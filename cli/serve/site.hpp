// What each request leads to: who may have it, which part answers, and what is logged.
#pragma once

#include "serve/api.hpp"
#include "serve/door.hpp"
#include "serve/pages.hpp"

namespace jobcache::cli {

// Safe across threads. `settings` must outlive it, and it the responses that it gives.
class Site {
 public:
  Site(const ServeSettings& settings, Options options, const std::string& address);

  const std::string& token_of_run() const { return door_.token_of_run(); }
  size_t largest_body(const HttpRequest& request);
  HttpResponse answer(const HttpRequest& request);
  void stop() { stopping_ = true; }  // Ends the answers that are under way.

 private:
  HttpResponse route(const HttpRequest& request);
  HttpResponse answer_reader(const HttpRequest& request, const Reader& reader);
  std::shared_ptr<void> take_turn(const Reader& reader);
  void log_reading(const HttpRequest& request, const Reader& reader);

  const ServeSettings& settings_;
  Door door_;
  Views views_;
  Pages pages_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;
  std::map<std::string, int> turns_;    // The requests under way, by reader.
  std::map<std::string, Time> logged_;  // The lines of the last minute.
};

}  // namespace jobcache::cli
