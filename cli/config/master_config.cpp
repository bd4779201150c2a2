#include "config/master_config.hpp"

#include <fnmatch.h>
#include <glob.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <jobcache/error.hpp>
#include <map>
#include <memory>
#include <set>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "config/salt_yaml.hpp"

namespace jobcache::cli {
namespace {

using Type = Value::Type;

constexpr int kMaxIncludeDepth = 32;
constexpr const char* kDefaultInclude = "master.d/*.conf";

Value view(const std::string& msgpack) { return Value::trusted(msgpack); }

bool is_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

Error unreadable(const std::string& path, int error) {
  return {Error::kInvalid,
          concat("cannot read ", printable(path), ": ", std::strerror(error),
                 error == EACCES ? "; run as root or the master's user, or give --url" : "")};
}

// Nothing, with errno set, if it cannot be read.
std::optional<std::string> contents(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return std::nullopt;
  std::string text;
  char block[16384];
  while (const size_t size = std::fread(block, 1, sizeof block, file.get())) {
    text.append(block, size);
  }
  return std::ferror(file.get()) != 0 ? std::nullopt : std::optional(text);
}

std::string read_settings(const std::string& path) {
  const auto text = contents(path);
  if (!text) throw unreadable(path, errno);
  try {
    std::string settings = from_salt_yaml(*text);
    if (view(settings).is(Type::kNil)) return MapPacker().take();
    if (view(settings).is(Type::kMap)) return settings;
    throw Error(Error::kInvalid, "line 1: expected settings such as 'name: value'");
  } catch (const Error& error) {
    throw Error(Error::kInvalid, concat(printable(path), ", ", error.what()));
  }
}

// Salt lets an include replace the settings of the file that names it, but blends the files of one
// include with each other: maps key by key, lists by appending what is new.
enum class Merge { kReplace, kBlend };

std::string merged(Value base, Value update, Merge merge) {
  if (base.is(Type::kArray) && update.is(Type::kArray)) {
    std::vector<std::string_view> items;
    for (const Value item : base.items()) items.push_back(item.bytes());
    for (const Value item : update.items()) {
      const auto end = items.begin() + static_cast<ptrdiff_t>(base.size());
      if (std::find(items.begin(), end, item.bytes()) == end) items.push_back(item.bytes());
    }
    Packer array;
    array.array(items.size());
    for (const std::string_view item : items) array.raw(item);
    return array.take();
  }
  if (!base.is(Type::kMap) || !update.is(Type::kMap)) return std::string(update.bytes());

  std::map<std::string_view, Value> updates;
  for (const auto& [key, value] : update.entries()) updates[key.bytes()] = value;
  MapPacker map;
  for (const auto& [key, value] : base.entries()) {
    const auto newer = updates.extract(key.bytes());
    if (newer && merge == Merge::kBlend) {
      map.keyed(key).raw(merged(value, newer.mapped(), merge));
    } else {
      map.keyed(key).value(newer ? newer.mapped() : value);
    }
  }
  for (const auto& [key, value] : update.entries()) {
    if (updates.contains(key.bytes())) map.keyed(key).value(value);
  }
  return map.take();
}

std::vector<std::string> matching_files(const std::string& pattern, const std::string& folder) {
  const bool anchored = pattern.starts_with('/') || pattern.starts_with('~');
  // A folder that may not be listed could hide settings; one that is not there hides none.
  const auto must_stop = [](const char* /*path*/, int error) { return error == EACCES ? 1 : 0; };
  const std::string whole = anchored ? pattern : concat(folder, "/", pattern);
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(whole.c_str(), GLOB_TILDE | GLOB_NOESCAPE, must_stop, &found) == GLOB_ABORTED) {
    throw unreadable(whole, EACCES);
  }
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};  // Sorted bytewise: the locale is C.
}

// Reads files in Salt's order, and keeps each one's own settings.
struct Includes {
  std::string read(const std::string& path) {
    return files
        .emplace_back(
            MasterConfig::File{path, path == drop_in.path ? drop_in.settings : read_settings(path)})
        .settings;
  }

  std::string included(const std::vector<std::string>& patterns, const std::string& folder,
                       int depth = 0) {
    std::string all = MapPacker().take();
    for (const std::string& pattern : patterns) {
      if (pattern.empty()) continue;
      const std::vector<std::string> found = matching_files(pattern, folder);
      std::set<std::string> paths(found.begin(), found.end());
      if (fnmatch(concat(folder, "/", pattern).c_str(), drop_in.path.c_str(), FNM_PATHNAME) == 0)
        paths.insert(drop_in.path);
      for (const std::string& path : paths) {
        if (depth > kMaxIncludeDepth)
          throw Error(Error::kInvalid, concat(printable(path), " includes itself"));
        const std::string own = read(path);
        const std::string inner =
            included(view(own)["include"].texts(), path.substr(0, path.rfind('/')), depth + 1);
        all =
            merged(view(all), view(merged(view(own), view(inner), Merge::kReplace)), Merge::kBlend);
      }
    }
    return all;
  }

  MasterConfig::File drop_in;
  std::vector<MasterConfig::File> files;
};

bool holds_sdb(Value value) {
  bool found = value.text().starts_with("sdb://");
  for (const Value item : value.items()) found = found || holds_sdb(item);
  for (const auto& entry : value.entries()) found = found || holds_sdb(entry.second);
  return found;
}

std::string without_sdb(Value settings, std::vector<std::string>& unresolved,
                        std::string_view prefix = "") {
  MapPacker kept;
  for (const auto& [key, value] : settings.entries()) {
    const std::string name = concat(prefix, key.text());
    const bool matters =
        name.starts_with("jobcache.") || name.starts_with("keep_jobs") || name == "cachedir";
    if (name == "jobcache" && value.is(Type::kMap)) {
      kept.keyed(key).raw(without_sdb(value, unresolved, "jobcache."));
    } else if (matters && holds_sdb(value)) {
      unresolved.push_back(name);
    } else {
      kept.keyed(key).value(value);
    }
  }
  return kept.take();
}

struct Place {
  std::string folder;
  std::string file;
};

Place place_of(const std::optional<std::string>& given) {
  const char* folder_variable = std::getenv("SALT_CONFIG_DIR");
  const char* file_variable = std::getenv("SALT_MASTER_CONFIG");
  const bool moved = folder_variable != nullptr && *folder_variable != '\0';
  const std::string folder = absolute_path(given.value_or(moved ? folder_variable : "/etc/salt"));
  if (folder == "/etc/salt" && file_variable != nullptr && is_file(file_variable)) {
    return {folder, file_variable};
  }
  return {folder, folder + "/master"};
}

std::string default_id(const std::string& root) {
  const std::string cached = contents(root + "/etc/salt/minion_id").value_or("");
  std::string name = cached.substr(0, cached.find_first_of(" \r\n"));
  if (name.empty() || name == "localhost") {
    char host[HOST_NAME_MAX + 1] = {};
    gethostname(host, HOST_NAME_MAX);
    name = host;
  }
  return name + "_master";
}

std::string with_defaults(Value settings, const Place& place,
                          const std::vector<MasterConfig::File>& files) {
  MapPacker defaults;
  defaults["master_job_cache"].text("local_cache");
  defaults["keep_jobs"].integer(24);
  defaults["keep_jobs_seconds"].integer(86400);
  if (!settings["user"]) {
    const passwd* user = getpwuid(geteuid());
    if (user != nullptr) defaults["user"].text(user->pw_name);
  }

  const auto path_setting = [&](std::string_view name, std::string_view fallback) {
    if (settings[name] && !settings[name].is_text()) {
      throw Error(Error::kInvalid, concat(name, " in ", printable(place.folder),
                                          " must be a path, not ", to_json(settings[name])));
    }
    return std::string(settings[name] ? settings[name].text() : fallback);
  };
  const std::string root = absolute_path(path_setting("root_dir", "/"));
  const std::string cachedir = path_setting("cachedir", "/var/cache/salt/master");
  const bool under_root = cachedir.starts_with(root + "/");
  const std::string id = text_or_json(settings["id"]);
  MapPacker derived;
  derived["conf_file"].text(place.file);
  Packer& paths = derived["conf_files"].array(files.size());
  for (const MasterConfig::File& file : files) paths.text(file.path);
  derived["root_dir"].text(root);
  derived["cachedir"].text(absolute_path(under_root ? cachedir : concat(root, "/", cachedir)));
  derived["id"].text(id.empty() ? default_id(root) : id);

  const std::string given = merged(view(defaults.take()), settings, Merge::kReplace);
  return merged(view(given), view(derived.take()), Merge::kReplace);
}

}  // namespace

std::string absolute_path(const std::string& path) {
  char current[PATH_MAX] = {};
  if (!path.starts_with('/') && getcwd(current, sizeof current) == nullptr) {
    throw unreadable("the current folder", errno);
  }
  const std::string whole = concat(current, "/", path);
  std::string result;
  for (const std::string_view part : split(whole, '/')) {
    if (part == "..") {
      result.resize(result.empty() ? 0 : result.rfind('/'));
    } else if (!part.empty() && part != ".") {
      result += concat("/", part);
    }
  }
  return result.empty() ? "/" : result;
}

bool has_master_config(const std::optional<std::string>& folder) {
  const Place place = place_of(folder);
  return is_file(place.file) || !matching_files(kDefaultInclude, place.folder).empty();
}

MasterConfig read_master_config(const std::optional<std::string>& folder,
                                const std::string& drop_in) {
  const Place place = place_of(folder);
  if (is_file(place.folder)) {
    throw Error(Error::kInvalid, concat(printable(place.folder),
                                        " is a file; -c takes the folder that holds 'master'"));
  }
  if (!has_master_config(folder)) {
    throw Error(Error::kInvalid,
                concat("there is no Salt master configuration in ", printable(place.folder),
                       "; name its folder with -c, or a store with --url or JOBCACHE_URL"));
  }
  Includes includes;
  if (!drop_in.empty()) includes.drop_in = {place.folder + "/master.d/jobcache.conf", drop_in};
  const std::string main = is_file(place.file) ? includes.read(place.file) : MapPacker().take();
  const Value default_include = view(main)["default_include"];
  std::string settings = main;
  for (const auto& patterns :
       {default_include ? default_include.texts() : std::vector<std::string>{kDefaultInclude},
        view(main)["include"].texts()}) {
    settings =
        merged(view(settings), view(includes.included(patterns, place.folder)), Merge::kReplace);
  }
  MasterConfig config{.files = std::move(includes.files)};
  config.settings =
      with_defaults(view(without_sdb(view(settings), config.unresolved)), place, config.files);
  return config;
}

}  // namespace jobcache::cli
