#include "repair/local_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <jobcache/url.hpp>

namespace jobcache {

std::optional<std::string> local_path_of(const std::string& url) {
  if (!url.starts_with("file://") && !url.starts_with("sqlite://")) return std::nullopt;
  try {
    std::string path = plugin::Url(url).local_path();
    while (path.size() > 1 && path.back() == '/') path.pop_back();
    return path;
  } catch (const plugin::Failure&) {
    return std::nullopt;  // Opening the store tells what is wrong with it.
  }
}

std::string parent_of(const std::string& path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string nearest_existing(const std::string& path) {
  const bool missing = faccessat(AT_FDCWD, path.c_str(), F_OK, AT_EACCESS) != 0 && errno == ENOENT;
  return missing && parent_of(path) != path ? nearest_existing(parent_of(path)) : path;
}

}  // namespace jobcache
