#include "base/store_url.hpp"

#include <jobcache/error.hpp>

#include "base/secret_url.hpp"
#include "base/text.hpp"

namespace jobcache {

bool is_plugin_name(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos;
}

std::string plugin_name_for(std::string_view url) {
  const std::string_view scheme = url.substr(0, url.find("://"));
  const std::string_view name = scheme.substr(0, scheme.find('+'));
  if (scheme.size() == url.size() || !is_plugin_name(name)) {
    throw Error(Error::kInvalid,
                concat("the URL ", in_quotes(shown_url(url)),
                       " does not start with a scheme; write it like file:///var/cache/jobs, "
                       "sqlite:///var/cache/jobs.db, postgresql://host/db or redis://host",
                       scheme.size() == url.size() ? "" : concat(" (", kPluginNameRule, ")")));
  }
  if (name == "sdb")
    throw Error(Error::kInvalid, concat("the URL ", in_quotes(url),
                                        " was not looked up, which only Salt can do; check its sdb "
                                        "profile, or give the store's own URL with --url"));
  if (name == "postgresql") return "postgres";
  if (name == "https") return "http";
  return std::string(name);
}

std::string file_url(std::string_view path) {
  std::string url = "file://";
  for (const char letter : path) {
    if (letter == '%' || letter == '?') {
      url += "%" + hex(letter).substr(14);
    } else {
      url += letter;
    }
  }
  return url;
}

}  // namespace jobcache
