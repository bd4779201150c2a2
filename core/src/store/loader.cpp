#include "store/loader.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <jobcache/error.hpp>

#include "base/sorting.hpp"
#include "base/text.hpp"

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

namespace jobcache {
namespace {

namespace fs = std::filesystem;

constexpr char kEntry[] = "jobcache_plugin_entry";
constexpr std::string_view kOptionalBackends[] = {"sqlite", "postgres", "redis", "rediss", "http"};

std::vector<std::string> folders(std::span<const std::string> plugin_dirs) {
  std::vector<std::string> all(plugin_dirs.begin(), plugin_dirs.end());
  all.push_back(own_plugin_folder());
  return all;
}

std::string path_of(std::string_view name, std::span<const std::string> plugin_dirs) {
  if (!is_plugin_name(name)) {
    throw Error(Error::kInvalid,
                concat("no URL can name ", printable(name), ".so; rename it: ", kPluginNameRule));
  }
  for (const std::string& folder : folders(plugin_dirs)) {
    std::error_code ignored;
    const fs::path path = fs::absolute(fs::path(folder) / concat(name, ".so"), ignored);
    if (fs::exists(fs::symlink_status(path, ignored))) return path;
  }
  const std::string searched =
      concat("there is no ", printable(name), ".so in ", join(folders(plugin_dirs), " or "));
  if (std::ranges::find(kOptionalBackends, name) != std::end(kOptionalBackends)) {
    throw Error(Error::kInvalid, concat("the ", name, " backend was left out of this build (",
                                        searched, "); install its library and build again"));
  }
  std::vector<std::string> schemes = plugin_names(plugin_dirs);
  std::erase_if(schemes, [](const std::string& each) { return !is_plugin_name(each); });
  throw Error(Error::kInvalid,
              concat("unknown URL scheme ", in_quotes(name), ": ", searched, "; use one of ",
                     join(schemes, ", "), ", or add the plugin's folder to jobcache.plugin_dirs"));
}

// The dynamic linker's own words, which Boost puts in brackets between its own and a stale errno.
std::string_view linker_complaint(std::string_view message, const std::string& path) {
  constexpr std::string_view kLead = "(dlerror system message: ";
  const size_t start = message.find(kLead);
  if (start == std::string_view::npos) return message;
  message = message.substr(0, message.rfind(')')).substr(start + kLead.size());
  if (message.starts_with(path + ": ")) message.remove_prefix(path.size() + 2);
  return message;
}

const jobcache_plugin* table_in(const std::string& path) {
  boost::dll::shared_library library;
  try {
    // Resolving every symbol now turns a crash in mid-job into this error. Never unloaded.
    library.load(path, boost::dll::load_mode::rtld_now |
                           static_cast<boost::dll::load_mode::type>(RTLD_NODELETE));
  } catch (const std::exception& error) {
    throw Error(Error::kInvalid,
                concat("cannot load the plugin ", path, ": ", linker_complaint(error.what(), path),
                       "; install what it needs, or build it again"));
  }
  if (!library.has(kEntry)) {
    throw Error(Error::kInvalid, concat(path, " is not a jobcache plugin: it does not export ",
                                        kEntry, "; use JOBCACHE_PLUGIN, or define that function"));
  }
  return library.get<const jobcache_plugin*()>(kEntry)();
}

jobcache_plugin checked_slots(const jobcache_plugin* table, const std::string& path) {
  const auto fault = [&path](const std::string& what) {
    return Error(Error::kInvalid, concat("the plugin ", path, " ", what));
  };
  if (table == nullptr || table->abi_version == 0) {
    throw fault("gives no table with an ABI version; set abi_version to JOBCACHE_ABI_VERSION");
  }
  if (table->abi_version > JOBCACHE_ABI_VERSION) {
    throw fault(concat("is built for ABI version ", table->abi_version,
                       ", newer than this jobcache's ", JOBCACHE_ABI_VERSION,
                       "; upgrade jobcache, or build the plugin against this one"));
  }
  jobcache_plugin slots{};
  std::memcpy(&slots, table, std::min(table->struct_size, sizeof slots));
  const bool is_store = slots.read || slots.scan || slots.erase;
  const std::pair<const char*, bool> required[] = {{"open", slots.open},
                                                   {"close", slots.close},
                                                   {"put", slots.put},
                                                   {"read", slots.read || !is_store},
                                                   {"scan", slots.scan || !is_store},
                                                   {"erase", slots.erase || !is_store}};
  for (const auto& [name, present] : required) {
    if (present) continue;
    throw fault(concat("lacks the required slot '", name,
                       "'; every plugin sets struct_size, open, close and put, and a store also "
                       "read, scan and erase"));
  }
  if (slots.description == nullptr) slots.description = "";
  if (slots.options == nullptr) slots.options = "";
  return slots;
}

}  // namespace

std::string own_plugin_folder() {
  // Both bin/jobcache and lib/libjobcache.so lie one level below the prefix.
  static const std::string folder = [] {
    std::error_code error;
    fs::path own = boost::dll::this_line_location(error);
    // For a program, the dynamic linker knows only the name that it was called by.
    if (own.filename().string().find(".so") == std::string::npos) {
      own = boost::dll::program_location(error);
    }
    return (fs::weakly_canonical(own, error).parent_path().parent_path() / "lib/jobcache").string();
  }();
  return folder;
}

Plugin load_plugin(std::string_view name, std::span<const std::string> plugin_dirs) {
  const std::string path = path_of(name, plugin_dirs);
  return {std::string(name), path, checked_slots(table_in(path), path)};
}

PluginInfo plugin_info(std::string_view name, std::span<const std::string> plugin_dirs) {
  const Plugin plugin = load_plugin(name, plugin_dirs);
  const char* schema = plugin.slots.schema != nullptr ? plugin.slots.schema() : nullptr;
  return {plugin.name,
          plugin.path,
          plugin.slots.description,
          plugin.slots.abi_version,
          plugin.is_sink(),
          schema != nullptr ? std::optional<std::string>(schema) : std::nullopt};
}

std::vector<std::string> plugin_names(std::span<const std::string> plugin_dirs) {
  std::vector<std::string> names;
  for (const std::string& folder : folders(plugin_dirs)) {
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
      if (entry.path().extension() == ".so") names.push_back(entry.path().stem());
    }
  }
  sort_distinct(names);
  return names;
}

}  // namespace jobcache
