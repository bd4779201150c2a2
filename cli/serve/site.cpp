#include "serve/site.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kLargestForm = 8 << 10;
constexpr size_t kLargestCall = 8 << 20;  // `show` names every minion of a job.
constexpr int kMostTurnsOfReader = 64;
constexpr Duration kLongestDrawing = 30 * kSecond;

constexpr std::pair<const char*, const char*> kHeadersOfAll[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Accel-Buffering", "no"},  // Or nginx would hold back the rows of `wait`.
};

bool is_for_programs(const HttpRequest& request) {
  return request.path.starts_with("/api/") || request.path == "/metrics";
}

// A form on another site must not sign anybody in or out.
bool comes_from_another_site(const HttpRequest& request) {
  const std::string_view site = request.header("sec-fetch-site");
  if (!site.empty()) return site != "same-origin" && site != "none";
  const std::string_view origin = request.header("origin");
  return !origin.empty() && !origin.ends_with(concat("://", request.header("host")));
}

HttpResponse refusal(const HttpRequest& request, const Reader& reader, int status,
                     std::string_view why) {
  return is_for_programs(request) ? api_refusal(status, why) : problem_page(status, why, reader);
}

}  // namespace

Site::Site(const ServeSettings& settings, Options options, const std::string& address)
    : settings_(settings),
      door_(settings, address),
      views_(std::move(options)),
      pages_(views_, std::min(kLongestDrawing, settings.request_timeout)) {}

size_t Site::largest_body(const HttpRequest& request) {
  const bool is_call = request.method == "POST" && is_for_programs(request);
  const auto reader = is_call ? door_.reader_of(request) : std::nullopt;
  return reader && !reader->grant.minions.empty() ? kLargestCall : kLargestForm;
}

HttpResponse Site::answer(const HttpRequest& request) {
  HttpResponse response = route(request);
  response.headers.insert(response.headers.end(), std::begin(kHeadersOfAll),
                          std::end(kHeadersOfAll));
  response.headers.emplace_back("Cache-Control",
                                request.path.starts_with("/assets/") ? "no-cache" : "no-store");
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

HttpResponse Site::route(const HttpRequest& request) {
  if (request.method == "POST" && comes_from_another_site(request)) {
    return {.status = 403, .body = "Another site may not post to this one.\n"};
  }
  if (request.method == "POST" && request.path == "/sign-in")
    return door_.sign_in(request, fields_in(request.body));
  if (request.method == "POST" && request.path == "/sign-out") return door_.sign_out(request);
  if (request.method != "GET" && !(request.method == "POST" && is_for_programs(request))) {
    return {
        .status = 405, .body = "This server only reads.\n", .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (request.path.starts_with("/assets/")) return asset_response(request);
  if (request.path == "/sign-in") return door_.sign_in_page(200, "/");
  // Only the token of a run may stand in a link, since proxies and browsers keep links.
  if (request.path == "/" && request.query.starts_with("token=") && !token_of_run().empty()) {
    return door_.sign_in(request, {fields_in(request.query).front()});
  }

  const std::optional<Reader> reader = door_.reader_of(request);
  if (reader) return answer_reader(request, *reader);
  if (!is_for_programs(request)) return door_.sign_in_page(401, request.target());
  if (request.header("authorization").empty())
    return api_refusal(401, "give a token: Authorization: Bearer TOKEN");
  log_line(concat("refused a token from ", request.peer));
  return api_refusal(401, "the server does not know this token; check jobcache.access there");
}

HttpResponse Site::answer_reader(const HttpRequest& request, const Reader& reader) {
  if (reader.grant.minions.empty()) {
    return refusal(request, reader, 403,
                   concat("no grant in jobcache.access names the ", reader.name));
  }
  const std::shared_ptr<void> turn = take_turn(reader);
  if (!turn) {
    return refusal(
        request, reader, 429,
        concat("the ", reader.name, " has ", kMostTurnsOfReader, " requests under way already"));
  }
  try {
    if (request.path == "/metrics")
      return metrics_response(views_.cache_for(reader.grant), settings_.request_timeout);
    log_reading(request, reader);
    if (!request.path.starts_with(kApiPrefix)) return pages_.answer(request, reader);
    return api_response(request, views_, reader.grant, {settings_.request_timeout, stopping_},
                        turn);
  } catch (const Error& error) {
    return refusal(request, reader, http_status_for(error), error.what());
  }
}

// Empty if the reader has too many. It is given back when its last copy goes.
std::shared_ptr<void> Site::take_turn(const Reader& reader) {
  const std::lock_guard lock(mutex_);
  if (turns_[reader.name] >= kMostTurnsOfReader) return nullptr;
  ++turns_[reader.name];
  return {this, [name = reader.name](Site* site) {
            const std::lock_guard again(site->mutex_);
            if (--site->turns_[name] == 0) site->turns_.erase(name);
          }};
}

// Before the answer, so that nothing is read without a line. An open page is logged once a minute.
void Site::log_reading(const HttpRequest& request, const Reader& reader) {
  if (reader.grant.results.empty()) return;
  std::string line = concat(reader.name, " from ", request.peer, " read ", request.target());
  if (!request.body.empty()) line += " " + to_json(Value::checked(request.body, "the request"));
  if (!request.header("if-none-match").empty() && !is_for_programs(request)) {
    const std::lock_guard lock(mutex_);
    const Time now = steady_time();
    std::erase_if(logged_, [now](const auto& each) { return now - each.second >= kMinute; });
    if (!logged_.emplace(line, now).second) return;
  }
  log_line(line);
}

}  // namespace jobcache::cli
