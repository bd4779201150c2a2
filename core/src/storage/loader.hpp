// Finds and loads plugins. A loaded plugin stays for the life of the process.
#pragma once

#include <jobcache/plugin.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/store_url.hpp"

namespace jobcache {

struct Plugin {
  std::string name;
  std::string path;
  jobcache_plugin slots{};  // Those that its ABI version lacks are null.

  bool is_sink() const { return slots.read == nullptr; }
};

// lib/jobcache of the build or installation that this code runs from.
std::string own_plugin_folder();

// Looks for <name>.so in `plugin_dirs`, then in the own folder; throws kInvalid saying exactly what
// is wrong.
Plugin load_plugin(std::string_view name, std::span<const std::string> plugin_dirs);

// The names of all plugin files in those folders, sorted.
std::vector<std::string> plugin_names(std::span<const std::string> plugin_dirs);

}  // namespace jobcache
