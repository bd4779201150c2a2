// Takes a store's URL apart: scheme://[user[:password]@]hosts[/path][?name=value&...]
#pragma once

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <jobcache/plugin.hpp>
#include <map>
#include <string>
#include <string_view>

namespace jobcache::plugin {

// Decodes %XX. A percent sign that starts no escape stands for itself.
inline std::string percent_decoded(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      out += static_cast<char>(byte);
      i += 2;
    } else {
      out += text[i];
    }
  }
  return out;
}

// Every part but `hosts` is percent-decoded.
struct Url {
  std::string scheme;
  std::string user;
  std::string password;
  std::string hosts;  // As written: "a:1,b:2".
  std::string path;   // With its leading slash, or empty.
  std::map<std::string, std::string, std::less<>> parameters;

  explicit Url(std::string_view text) {
    const size_t scheme_end = text.find("://");
    if (scheme_end == std::string_view::npos || scheme_end == 0) {
      throw Failure(JOBCACHE_PLUGIN_INVALID,
                    "the URL has no scheme; write it like file:///var/cache/jobs");
    }
    scheme = text.substr(0, scheme_end);
    text.remove_prefix(scheme_end + 3);
    std::string_view query = cut(text, '?');
    const size_t path_start = std::min(text.find('/'), text.size());
    path = percent_decoded(text.substr(path_start));
    text = text.substr(0, path_start);
    if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
      std::string_view name = text.substr(0, at);
      password = percent_decoded(cut(name, ':'));
      user = percent_decoded(name);
      text.remove_prefix(at + 1);
    }
    hosts = text;
    while (!query.empty()) {
      std::string_view name = query;
      query = cut(name, '&');
      const std::string_view value = cut(name, '=');
      if (!name.empty()) parameters[percent_decoded(name)] = percent_decoded(value);
    }
  }

  std::string parameter(std::string_view name, std::string_view fallback = {}) const {
    const auto found = parameters.find(name);
    return std::string(found == parameters.end() ? fallback : found->second);
  }

  // Refuses any other parameter, so that a misspelt one is never ignored.
  void allow_only(std::initializer_list<std::string_view> known) const {
    allow_only(std::span(known.begin(), known.end()));
  }
  void allow_only(std::span<const std::string_view> known) const {
    for (const auto& parameter : parameters) {
      if (std::find(known.begin(), known.end(), parameter.first) != known.end()) continue;
      std::string names;
      for (const std::string_view name : known) names += concat(names.empty() ? "" : ", ", name);
      throw Failure(JOBCACHE_PLUGIN_INVALID,
                    concat("unknown URL parameter '", parameter.first, "'; ", scheme, ":// takes ",
                           names.empty() ? "none" : names));
    }
  }

  // The path of a URL that names a file or a folder on this machine.
  const std::string& local_path() const {
    if (!hosts.empty() || !user.empty() || path.size() < 2 ||
        path.find('\0') != std::string::npos) {
      throw Failure(JOBCACHE_PLUGIN_INVALID,
                    concat("the path must be absolute; write three slashes, as in ", scheme,
                           ":///var/cache/jobs"));
    }
    return path;
  }

 private:
  // Shortens `text` to what precedes the first `mark`, and returns what follows it.
  static std::string_view cut(std::string_view& text, char mark) {
    const size_t at = text.find(mark);
    if (at == std::string_view::npos) return {};
    const std::string_view rest = text.substr(at + 1);
    text = text.substr(0, at);
    return rest;
  }
};

}  // namespace jobcache::plugin
