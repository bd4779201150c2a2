#include "base/secret_url.hpp"

#include <jobcache/url.hpp>
#include <vector>

namespace jobcache {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kHidden = "***";

// Slices of `url`, in order and apart.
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

}  // namespace

std::string without_password(std::string_view url) {
  std::string out;
  for (const std::string_view password : passwords_in(url)) {
    const size_t before = password.data() - url.data();
    out.append(url.substr(0, before)).append(kHidden);
    url.remove_prefix(before + password.size());
  }
  return out.append(url);
}

std::string scrubbed(std::string message, std::string_view url) {
  std::vector<std::string> secrets;
  for (const std::string_view password : passwords_in(url)) {
    for (const std::string& text : {std::string(password), plugin::percent_decoded(password)}) {
      secrets.push_back(text);
      if (password.find_first_of("/?@") != kNone) add_pieces(text, secrets);
    }
  }
  // The longest first: hiding a part of one would keep the rest of it from being found.
  std::ranges::sort(secrets, std::greater(), [](const std::string& text) { return text.size(); });
  for (const std::string& secret : secrets) hide(message, secret);
  return message;
}

}  // namespace jobcache
