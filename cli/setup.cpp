#include <sys/stat.h>

#include <cstdlib>

#include "base/json.hpp"
#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {

Setup::Setup(std::optional<std::string> url, std::optional<std::string> config_dir,
             std::optional<std::string> server, std::vector<std::string> plugin_dirs,
             Output& output)
    : url_(std::move(url)),
      config_dir_(std::move(config_dir)),
      server_(std::move(server)),
      plugin_dirs_(std::move(plugin_dirs)),
      log_([&output](LogLevel level, const std::string& message) {
        output.note(concat("jobcache: ", level == LogLevel::kWarning ? "warning: " : "", message));
      }) {
  if (url_ && config_dir_) throw Error(Error::kInvalid, "give --url or -c, not both");
  if (server_ && (url_ || config_dir_)) {
    throw Error(Error::kInvalid, "--server takes the place of --url and -c; give only one");
  }
  // An unset shell variable must not lead to some other store.
  if (url_ == "") throw Error(Error::kInvalid, "--url is empty");
  if (config_dir_ == "") throw Error(Error::kInvalid, "-c is empty");
  const char* variable = std::getenv("JOBCACHE_URL");
  if (!url_ && !config_dir_ && variable != nullptr && *variable != '\0') url_ = variable;

  for (std::string& folder : plugin_dirs_) {
    struct stat status {};
    if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      throw Error(Error::kInvalid, concat("--plugin-dir ", printable(folder), " is not a folder"));
    }
    folder = absolute_path(folder);
  }
}

bool Setup::is_master_config() const { return !url_; }

std::string not_looked_up(const std::string& setting) {
  return concat(setting,
                " holds an sdb:// value, which is not looked up outside Salt; to use the command, "
                "give the store's URL with --url or JOBCACHE_URL");
}

MasterConfig Setup::config() const {
  if (!url_) return read_master_config(config_dir_);
  MapPacker config;
  config["jobcache.url"].text(*url_);
  return {config.take()};
}

Options Setup::unchecked_options(const MasterConfig& config) const {
  Options options = Options::from_config(to_json(Value::trusted(config.settings)));
  options.plugin_dirs.insert(options.plugin_dirs.begin(), plugin_dirs_.begin(), plugin_dirs_.end());
  options.must_exist = true;
  options.log = log_;
  return options;
}

Options Setup::options() const {
  const MasterConfig master = config();
  for (const std::string& setting : master.unresolved) {
    if (setting != "jobcache.mirrors") throw Error(Error::kInvalid, not_looked_up(setting));
    log_(LogLevel::kWarning,
         "the mirrors are left out: their sdb:// values are not looked up outside Salt");
  }
  Options options = unchecked_options(master);
  if (!options.problems.empty()) throw Error(Error::kInvalid, join(options.problems, "\n"));
  return options;
}

Options Setup::options_for(std::string url) const {
  Options options;
  if (config_dir_ || (!url_ && has_master_config(config_dir_))) {
    options = this->options();
  } else {
    options.plugin_dirs = plugin_dirs_;
    options.must_exist = true;
    options.log = log_;
  }
  options.url = std::move(url);
  options.spool_dir.clear();
  options.mirrors.clear();
  return options;
}

}  // namespace jobcache::cli
