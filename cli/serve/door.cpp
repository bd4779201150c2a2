#include "serve/door.hpp"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "base/json.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "serve/http_client.hpp"
#include "serve/net.hpp"

namespace jobcache::cli {
namespace {

// After so many failures, the pause before the next try doubles each time. Many people may share
// an address.
constexpr int kFreeTriesOfUser = 3;
constexpr int kFreeTriesOfAddress = 20;
constexpr Duration kLongestPause = kMinute;
constexpr Duration kFailuresKeptFor = 15 * kMinute;
constexpr size_t kMostFailuresKept = 100'000;

constexpr ptrdiff_t kMostSessionsOfReader = 100;
constexpr size_t kLargestLoginReply = 1 << 20;

void add_to(Grant& all, const Grant& more) {
  for (const auto globs : {&Grant::minions, &Grant::results}) {
    (all.*globs).insert((all.*globs).end(), (more.*globs).begin(), (more.*globs).end());
    sort_distinct(all.*globs);
  }
}

// The user as salt-api names them; nothing if it refuses. Its token is dropped with the reply.
std::optional<std::string> salt_user(const SaltApi& api, std::string_view user,
                                     std::string_view password) {
  std::string reply;
  const long status =
      send_post({.url = api.url + "/login",
                 .headers = {"Accept: application/json"},
                 .body = concat("username=", url_encoded(user), "&password=", url_encoded(password),
                                "&eauth=", url_encoded(api.eauth)),
                 .ca_file = api.ca_file,
                 .silence = 20 * kSecond},
                [&](long /*status*/, std::string_view bytes) {
                  reply += bytes;
                  if (reply.size() > kLargestLoginReply)
                    throw Error(Error::kFailed, "its reply is too long");
                });
  if (status == 401 || status == 403) return std::nullopt;
  const std::string parsed = status == 200 ? from_json(reply) : "";
  for (const Value login : Value::trusted(parsed)["return"].items()) {
    if (login["token"].is_text() && login["user"].is_text())
      return std::string(login["user"].text());
  }
  throw Error(Error::kFailed, concat("it answered with status ", status, " and no user"));
}

// Only a path of this server: "//host" and "/\host" would lead a browser elsewhere.
std::string_view own_path(std::string_view next) {
  const bool plain =
      std::ranges::all_of(next, [](char c) { return c > ' ' && c <= '~' && c != '\\'; });
  return plain && next.starts_with('/') && !next.starts_with("//") ? next : "/";
}

}  // namespace

void log_line(std::string_view text) {
  const std::string line =
      concat(iso_time(system_time()).substr(0, 19), "Z ", printable(text), "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

Door::Door(const ServeSettings& settings, const std::string& address)
    : settings_(settings),
      cookie_name_(concat(settings.is_https() ? "__Host-" : "", "jobcache-",
                          sha256_of(address).substr(0, 8))),
      entries_(settings.access.value_or(std::vector<AccessEntry>())) {
  if (settings.access) return;
  token_of_run_ = new_secret();
  entries_.push_back(
      {.name = "of this run", .token_sha256 = sha256_of(token_of_run_), .grant = {{"*"}, {"*"}}});
}

// Digests are compared, so the time that it takes tells nothing of a token.
std::optional<Reader> Door::reader_with_token(std::string_view token) const {
  if (token.empty()) return std::nullopt;
  const std::string digest = sha256_of(token);
  Reader reader;
  for (const AccessEntry& entry : entries_) {
    if (entry.token_sha256 != digest) continue;
    reader.name = "token " + entry.name;
    add_to(reader.grant, entry.grant);
  }
  return reader.name.empty() ? std::nullopt : std::optional(reader);
}

Reader Door::reader_named(const std::string& user) const {
  Reader reader{"user " + user};
  for (const AccessEntry& entry : entries_) {
    if (any_glob_matches(entry.users, user)) add_to(reader.grant, entry.grant);
  }
  return reader;
}

std::string Door::session_key(const HttpRequest& request) const {
  for (std::string_view cookie : split(request.header("cookie"), ';')) {
    if (cookie.starts_with(' ')) cookie.remove_prefix(1);
    if (cookie.starts_with(cookie_name_ + "="))
      return sha256_of(cookie.substr(cookie_name_.size() + 1));
  }
  return {};
}

std::optional<Reader> Door::reader_of(const HttpRequest& request) {
  constexpr std::string_view kBearer = "Bearer ";
  const std::string_view authorization = request.header("authorization");
  if (authorization.size() > kBearer.size() &&
      strncasecmp(authorization.data(), kBearer.data(), kBearer.size()) == 0) {
    // A single sign-on proxy may pass on a token of its own.
    if (auto reader = reader_with_token(authorization.substr(kBearer.size()))) return reader;
  }
  if (!settings_.user_header.empty() && request.peer == "unix") {
    // Two of these headers mean that the proxy has let a client's through.
    const std::string user(request.header(settings_.user_header));
    if (!user.empty() && user.find(',') == std::string::npos) return reader_named(user);
  }
  const std::string key = session_key(request);
  const std::lock_guard lock(mutex_);
  const auto session = sessions_.find(key);
  if (session == sessions_.end() || session->second.ends <= system_time()) return std::nullopt;
  return session->second.reader;
}

// How long this try must still wait. Otherwise it counts as failed until it has succeeded, so that
// many tries at once gain nothing.
Duration Door::take_turn(const std::string& user, const std::string& peer) {
  const std::lock_guard lock(mutex_);
  const Time now = steady_time();
  std::erase_if(failures_,
                [&](const auto& each) { return now - each.second.last > kFailuresKeptFor; });
  if (failures_.size() >= kMostFailuresKept) return kLongestPause;
  const std::pair<const std::string&, int> counted[] = {{user, kFreeTriesOfUser},
                                                        {peer, kFreeTriesOfAddress}};
  Duration wait = 0;
  for (const auto& [key, free_tries] : counted) {
    const auto found = failures_.find(key);
    if (found == failures_.end() || found->second.count < free_tries) continue;
    const Duration pause =
        std::min(kSecond << std::min(found->second.count - free_tries, 10), kLongestPause);
    wait = std::max(wait, found->second.last + pause - now);
  }
  if (wait > 0) return wait;
  for (const auto& [key, free_tries] : counted) failures_[key] = {failures_[key].count + 1, now};
  return 0;
}

HttpResponse Door::sign_in(const HttpRequest& request, const Fields& form) {
  const std::string_view next = value_in(form, "next");
  const auto refuse = [&](int status, std::string_view who, std::string_view why) {
    log_line(concat("refused ", who, " from ", request.peer, ": ", why));
    return sign_in_page(status, next, why);
  };
  const std::string user(value_in(form, "user"));
  const std::string_view password = value_in(form, "password");
  if (user.empty() || settings_.salt_api.url.empty()) {
    // A token is too long to guess, so a wrong one need not slow the next.
    const auto reader = reader_with_token(value_in(form, "token"));
    if (!reader) return refuse(401, "a token", "The token is not known here.");
    log_line(concat(reader->name, " signed in from ", request.peer));
    return begin_session(*reader, next);
  }

  // A directory may take "Alice " for "alice".
  std::string tried = "user ";
  for (const char c : user.substr(0, 256)) {
    if (c != ' ') tried += static_cast<char>(std::tolower(c & 0xFF));
  }
  const std::string who = "user " + in_quotes(user);
  if (const Duration wait = take_turn(tried, request.peer)) {
    const int64_t seconds = (wait + kSecond - 1) / kSecond;
    HttpResponse slowed =
        refuse(429, who, concat("Too many failed sign-ins. Try again in ", seconds, " s."));
    slowed.headers.emplace_back("Retry-After", concat(seconds));
    return slowed;
  }
  std::optional<std::string> checked;
  try {
    // LDAP takes an empty password for an anonymous bind.
    if (!password.empty()) checked = salt_user(settings_.salt_api, user, password);
  } catch (const Error& error) {
    log_line(concat("salt-api: ", error.what()));
    return refuse(502, who, "salt-api could not be asked. The server's log says why.");
  }
  if (!checked) return refuse(401, who, "Salt does not accept this user and password.");
  {
    const std::lock_guard lock(mutex_);
    failures_.erase(tried);
    --failures_[request.peer].count;
  }
  const Reader reader = reader_named(*checked);
  if (reader.grant.minions.empty())
    return refuse(403, who, "No grant in jobcache.access names this user.");
  log_line(concat(reader.name, " signed in from ", request.peer));
  return begin_session(reader, next);
}

HttpResponse Door::begin_session(const Reader& reader, std::string_view next) {
  const std::string secret = new_secret();
  const std::lock_guard lock(mutex_);
  const Time now = system_time();
  std::erase_if(sessions_, [now](const auto& each) { return each.second.ends <= now; });
  const auto is_other = [&](const auto& each) { return each.second.reader.name != reader.name; };
  if (std::ssize(sessions_) - std::ranges::count_if(sessions_, is_other) >= kMostSessionsOfReader) {
    sessions_.erase(std::ranges::min_element(sessions_, {}, [&](const auto& each) {
      return std::pair(is_other(each), each.second.ends);
    }));
  }
  sessions_[sha256_of(secret)] = {{reader.name, reader.grant, true}, now + settings_.session};
  return redirect(next, secret, settings_.session);
}

HttpResponse Door::sign_out(const HttpRequest& request) {
  const std::string key = session_key(request);
  const std::lock_guard lock(mutex_);
  if (const auto ended = sessions_.extract(key))
    log_line(ended.mapped().reader.name + " signed out");
  return redirect("/", "", 0);
}

// With SameSite=Strict, a link from a chat or a ticket would always lead to the sign-in page.
HttpResponse Door::redirect(std::string_view next, std::string_view secret, Duration life) const {
  return {.status = 303,
          .headers = {{"Location", std::string(own_path(next))},
                      {"Set-Cookie", concat(cookie_name_, "=", secret, "; Max-Age=", life / kSecond,
                                            "; Path=/; HttpOnly; SameSite=Lax",
                                            settings_.is_https() ? "; Secure" : "")}}};
}

HttpResponse Door::sign_in_page(int status, std::string_view next, std::string_view problem) const {
  const auto form = [&](const Html& fields, std::string_view button) {
    return html(
        "<form class='sign-in' method='post' action='/sign-in'>\n"
        "<input type='hidden' name='next' value='{}'>\n{}<button>{}</button>\n</form>\n",
        own_path(next), fields, button);
  };
  const bool has_users = !settings_.salt_api.url.empty();
  const bool has_tokens =
      std::ranges::any_of(entries_, [](const AccessEntry& entry) { return entry.users.empty(); });
  const Html advice =
      has_users ? "With the account that you use for Salt."
      : !token_of_run_.empty()
          ? html("Open the link that <code>jobcache serve</code> printed, or give its token.")
      : has_tokens                    ? html("With a token from <code>jobcache new-token</code>.")
      : settings_.user_header.empty() ? html(
                                            "Nobody can, until <code>jobcache.access</code> has a "
                                            "token or <code>jobcache.salt_api</code> is set.")
                                      : "The single sign-on proxy did not say who you are.";
  Html body = html("<h1>Sign in</h1>\n<p>{}</p>\n", advice);
  if (!problem.empty()) body += html("<p class='banner failed' role='alert'>{}</p>\n", problem);
  if (has_users) {
    body += form(html("<label>Salt user <input name='user' autocomplete='username' "
                      "autocapitalize='none' required autofocus></label>\n"
                      "<label>Password <input name='password' type='password' "
                      "autocomplete='current-password' required></label>\n"),
                 "Sign in");
  }
  if (has_tokens) {
    body += form(html("<label>{} <input name='token' type='password' autocomplete='off' "
                      "required{}></label>\n",
                      has_users ? "Or a token" : "Token", has_users ? "" : " autofocus"),
                 has_users ? "Use the token" : "Sign in");
  }
  return {status, "text/html; charset=utf-8",
          framed({"Sign in · jobcache", html("<section id='door'>{}</section>", body), status},
                 {.path = "/sign-in"})};
}

}  // namespace jobcache::cli
