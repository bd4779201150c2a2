// What a URL says about its store.
#pragma once

#include <string>
#include <string_view>

namespace jobcache {

inline constexpr char kPluginNameRule[] = "a plugin's name has only a-z, 0-9, _ and -";
bool is_plugin_name(std::string_view name);

// "postgres" for postgresql://..., "redis" for redis+cluster://...; throws kInvalid.
std::string plugin_name_for(std::string_view url);

std::string file_url(std::string_view path);  // Of a file store in that folder.

}  // namespace jobcache
