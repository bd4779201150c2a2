#pragma once

#include <optional>
#include <string>

namespace jobcache {

// The folder of a file store or the file of an SQLite one. Nothing for any other URL.
std::optional<std::string> local_path_of(const std::string& url);

std::string parent_of(const std::string& path);         // Of an absolute path.
std::string nearest_existing(const std::string& path);  // Itself, or a folder above it.

}  // namespace jobcache
