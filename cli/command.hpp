// A subcommand, described as data. Parsing, --help, the man page and completion all come from this.
#pragma once

#include <jobcache/cache.hpp>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "output.hpp"

namespace jobcache::cli {

enum Exit {
  kFine = 0,
  kFailure = 1,     // A minion or a check failed, or the job has a conflict.
  kWrongUse = 2,    // Usage, configuration or input.
  kIncomplete = 3,  // Minions are missing or not known. Outranks kFailure.
  kUnknownJid = 4,
  kUnreachable = 5,  // Also an answer from the spool alone.
};

struct Parameter {
  std::string name;   // "--since" for an option, "JID" for a positional.
  std::string value;  // What an option takes, such as "TIME"; empty for a flag.
  std::string help;
  bool repeats = false;
  bool required = false;

  bool is_option() const { return name.starts_with('-'); }
};

// What the user gave, by Parameter::name. A malformed value throws kInvalid, naming the parameter.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;
  explicit Arguments(Values values) : values_(std::move(values)) {}

  bool has(std::string_view name) const;
  std::optional<std::string> text(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  std::optional<int64_t> count(std::string_view name) const;
  std::optional<Duration> duration(std::string_view name) const;

 private:
  Values values_;
};

// Where the settings come from: --url, -c, JOBCACHE_URL or /etc/salt.
class Setup {
 public:
  Setup(std::optional<std::string> url, std::optional<std::string> config_dir,
        std::vector<std::string> plugin_dirs);

  // The master's configuration as JSON, with Salt's defaults and root_dir applied; for a URL, just
  // that URL.
  std::string config() const;
  bool is_master_config() const;
  const std::optional<std::string>& url() const { return url_; }  // From --url or JOBCACHE_URL.
  const std::optional<std::string>& config_dir() const { return config_dir_; }
  const std::vector<std::string>& plugin_dirs() const { return plugin_dirs_; }  // --plugin-dir

  // Logs to standard error, and has must_exist set. Throws kInvalid for any wrong setting.
  Options options() const;

  // For commands that are given their own URLs: options() without a store, a spool or mirrors. It
  // needs no configuration to exist.
  Options options_for(std::string url) const;

  // As options(), but wrong settings are left in Options::problems.
  Options unchecked_options() const;

 private:
  std::optional<std::string> url_;
  std::optional<std::string> config_dir_;
  std::vector<std::string> plugin_dirs_;
};

// A thrown Error is printed, and its code becomes the exit status (kFailed: kUnreachable).
struct Command {
  std::string name;
  std::string summary;   // One line.
  std::string examples;  // Lines for the end of --help.
  std::vector<Parameter> parameters;
  Exit (*run)(const Setup& setup, const Arguments& arguments, Output& output);
  bool offers_prometheus = false;
};

// In the order that --help lists them.
std::vector<Command> all_commands();

// Those that every command takes, before or after its name.
std::vector<Parameter> global_options();

}  // namespace jobcache::cli
