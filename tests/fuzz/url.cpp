// Any text as a URL, and any text as the password in one.

#include <jobcache/url.hpp>

#include "../../returners/redis/location.hpp"
#include "base/secret_url.hpp"
#include "require.hpp"

namespace jobcache {
namespace {

// Why the URL is refused, as the user would be told; empty if it is not.
std::string refusal_of(std::string_view url) {
  try {
    if (url.starts_with("file")) {
      const plugin::Url parts(url);
      parts.allow_only({});
      require(parts.local_path().starts_with('/'), "a local path is absolute");
    } else {
      const redis::Location location(url);
      require(!location.hosts.empty() && !location.hosts[0].text().empty(), "there is a host");
    }
    return {};
  } catch (const plugin::Failure& failure) {
    require(failure.status() == JOBCACHE_PLUGIN_INVALID, "a bad URL is called invalid");
    return scrubbed(failure.what(), url);
  }
}

void try_as_password(std::string_view text) {
  std::string escaped;
  for (const uint8_t byte : text) {
    escaped += {'%', "0123456789abcdef"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
  }
  require(redis::Location("redis://salt:" + escaped + "@cache/1").login.password == text,
          "an escaped password arrives unchanged");

  // No parser can tell this from a parameter.
  if (text.find("password=", text.find('?')) != std::string_view::npos) return;
  // Users forget to escape. The marks on either side of the text show whether any of it leaks.
  const std::string url = plugin::concat("redis://salt:QzQz", text, "QzQz@cache/1");
  require((without_password(url) + refusal_of(url)).find("QzQz") == std::string::npos,
          "no message shows a password");
}

}  // namespace
}  // namespace jobcache

void fuzz_url(std::string_view input) {
  jobcache::refusal_of(input);
  jobcache::without_password(input);
  jobcache::try_as_password(input);
}
