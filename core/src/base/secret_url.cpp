#include "base/secret_url.hpp"

#include <jobcache/url.hpp>

#include "base/text.hpp"

namespace jobcache {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kHidden = "***";
constexpr size_t kShortestToken = 6;  // Hiding less would only garble a message.

void hide(std::string& message, std::string_view secret) {
  for (size_t at = 0; (at = message.find(secret, at)) != kNone; at += kHidden.size()) {
    message.replace(at, secret.size(), kHidden);
  }
}

// A parser that splits at an unescaped mark quotes the pieces as a host, a port or a parameter.
void add_pieces(std::string_view password, std::vector<std::string>& secrets) {
  using namespace std::string_view_literals;
  while (!password.empty()) {
    const size_t size = std::min(password.find_first_of("/?@:,&=\0"sv), password.size());
    if (size > 2) secrets.emplace_back(password.substr(0, size));
    password.remove_prefix(std::min(size + 1, password.size()));
  }
}

bool has_known_form(std::string_view url) {
  constexpr std::string_view kSchemes[] = {"file",       "sqlite", "jsonl", "postgres",
                                           "postgresql", "redis",  "rediss"};
  const size_t end = url.find("://");
  const std::string_view scheme = url.substr(0, std::min(end, url.find('+')));
  return end == kNone || std::ranges::count(kSchemes, scheme) > 0;
}

// Of a URL that has "://".
struct UrlParts {
  explicit UrlParts(std::string_view url) : scheme(url.substr(0, url.find("://") + 3)) {
    url.remove_prefix(scheme.size());
    host = url.substr(0, url.find_first_of("/?#"));
    rest = url.substr(host.size());
    if (rest.find('@') != kNone && host.find_first_of(":@") != kNone) {
      rest = url;  // What looks like a host may be the start of a password that was not escaped.
      host = kHidden;
    } else if (const size_t at = host.rfind('@'); at != kNone) {
      user = host.substr(0, at);
      host.remove_prefix(at + 1);
    }
  }

  std::string_view scheme, user, host, rest;
};

// The values of all parameters, or of those that are named like a secret.
std::vector<std::string_view> parameter_values(std::string_view url, bool all) {
  std::vector<std::string_view> values;
  for (const std::string_view pair : split(url.substr(std::min(url.find('?'), url.size())), '&')) {
    const std::string_view name = pair.substr(0, pair.find('='));
    const bool wanted = all || name.ends_with("token") || name.ends_with("secret");
    if (wanted && pair.size() > name.size() + 1) values.push_back(pair.substr(name.size() + 1));
  }
  return values;
}

}  // namespace

std::vector<std::string_view> passwords_in(std::string_view url) {
  std::vector<std::string_view> found;
  const bool lone_word_is_secret = url.starts_with("redis");  // As redis-cli reads word@host.
  const size_t scheme_end = url.find("://");
  if (scheme_end != kNone) url.remove_prefix(scheme_end + 3);
  constexpr std::string_view kParameter = "password=";
  // A password may hold an unescaped '/', '?' or '@', so the last '@' counts, short of parameters.
  const size_t colon = url.find(':');
  size_t at = url.substr(0, url.find(kParameter, url.find('?'))).rfind('@');
  if (at == kNone && colon < url.find('/') && url.find('@') < url.find('/')) at = url.find('@');
  if (at != kNone && (colon < at || lone_word_is_secret) && !url.starts_with('/')) {
    const size_t start = colon < at ? colon + 1 : 0;
    found.push_back(url.substr(start, at - start));
    url.remove_prefix(at);
  }
  for (size_t start = 0; (start = url.find(kParameter)) != kNone;) {
    url.remove_prefix(start + kParameter.size());
    found.push_back(url.substr(0, url.find('&')));
    url.remove_prefix(found.back().size());
  }
  std::erase(found, "");
  return found;
}

std::string without_password(std::string_view url) {
  std::string out;
  for (const std::string_view password : passwords_in(url)) {
    const size_t before = password.data() - url.data();
    out.append(url.substr(0, before)).append(kHidden);
    url.remove_prefix(before + password.size());
  }
  return out.append(url);
}

std::string shown_url(std::string_view url) {
  if (!has_known_form(url)) return concat(UrlParts(url).scheme, UrlParts(url).host);
  std::string shown = without_password(url);
  for (const std::string_view value : parameter_values(url, false)) hide(shown, value);
  return shown;
}

std::string masked_url(std::string_view url) {
  if (has_known_form(url)) return shown_url(url);
  const UrlParts parts(url);
  if (parts.user.empty() && parts.rest.size() <= 1) return std::string(url);
  return concat(parts.scheme, parts.host, "/", kHidden);
}

std::vector<std::string> secrets_in(std::string_view url) {
  std::vector<std::string> secrets;
  std::vector<std::string_view> tokens = parameter_values(url, !has_known_form(url));
  if (!has_known_form(url)) {
    const UrlParts parts(url);
    tokens.insert(tokens.end(), {parts.user, parts.rest});
    for (const auto name : split(parts.rest.substr(0, parts.rest.find('?')), '/'))
      tokens.push_back(name);
  }
  for (const std::string_view token : tokens) {
    if (token.size() < kShortestToken) continue;
    secrets.insert(secrets.end(), {std::string(token), plugin::percent_decoded(token)});
  }
  for (const std::string_view password : passwords_in(url)) {
    for (const std::string& text : {std::string(password), plugin::percent_decoded(password)}) {
      secrets.push_back(text);
      if (password.find_first_of("/?@") != kNone) add_pieces(text, secrets);
    }
  }
  // The longest first: hiding a part of one would keep the rest of it from being found.
  std::ranges::sort(secrets, std::greater(), [](const std::string& text) { return text.size(); });
  return secrets;
}

std::string scrubbed(std::string message, std::string_view url,
                     const std::vector<std::pair<std::string, std::string>>& options) {
  static const std::string kSecretOptions[] = {"header*", "*pass*", "*token*", "*secret*", "*key"};
  for (const auto& [name, value] : options) {
    if (value.empty() || !any_glob_matches(kSecretOptions, name)) continue;
    hide(message, value);
    const std::string last_word = value.substr(value.rfind(' ') + 1);  // As in "Bearer ...".
    if (last_word.size() >= kShortestToken) hide(message, last_word);
  }
  for (const std::string& secret : secrets_in(url)) hide(message, secret);
  return message;
}

}  // namespace jobcache
