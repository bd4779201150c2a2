#include "storage/secret_url.hpp"

#include <jobcache/url.hpp>
#include <vector>

namespace jobcache {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kHidden = "***";

// Slices of `url`, in order and apart.
std::vector<std::string_view> passwords_in(std::string_view url) {
  std::vector<std::string_view> found;
  const size_t scheme_end = url.find("://");
  if (scheme_end != kNone) url.remove_prefix(scheme_end + 3);
  constexpr std::string_view kParameter = "password=";
  // A password may hold an unescaped '/', '?' or '@', so the last '@' counts, short of parameters.
  const size_t colon = url.find(':');
  size_t at = url.substr(0, url.find(kParameter)).rfind('@');
  if (at == kNone && colon < url.find('/') && url.find('@') < url.find('/')) at = url.find('@');
  if (at != kNone && colon < at && !url.starts_with('/')) {
    found.push_back(url.substr(colon + 1, at - colon - 1));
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
  for (std::string_view password : passwords_in(url)) {
    hide(message, password);
    hide(message, plugin::percent_decoded(password));
    // A parser that splits at an unescaped mark quotes the pieces as a host or a port.
    for (size_t mark = password.find_first_of("/?@"); mark != kNone && !password.empty();) {
      const size_t size = std::min(password.find_first_of("/?@:,"), password.size());
      if (size > 2) hide(message, password.substr(0, size));
      password.remove_prefix(std::min(size + 1, password.size()));
    }
  }
  return message;
}

}  // namespace jobcache
