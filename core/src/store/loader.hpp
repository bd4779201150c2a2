// Finds and loads plugins. A loaded plugin stays for the life of the process.
#pragma once

#include <jobcache/plugin.h>

#include <jobcache/setup.hpp>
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
  // Whether it is a sink that takes its facts in the order in which they came. See plugin.h.
  bool is_queued() const { return is_sink() && slots.queued != 0; }
};

// Looks for <name>.so in `plugin_dirs`, then in the own folder; throws kInvalid saying exactly what
// is wrong.
Plugin load_plugin(std::string_view name, std::span<const std::string> plugin_dirs);

}  // namespace jobcache
