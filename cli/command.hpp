// A subcommand, described as data. Parsing, --help, the man page and completion all come from this.
#pragma once

#include <functional>
#include <jobcache/ask.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/packer.hpp"
#include "base/registered.hpp"
#include "base/request.hpp"
#include "config/master_config.hpp"
#include "output.hpp"

namespace jobcache::cli {

using enum Exit;

// Where the settings come from: --url, -c, JOBCACHE_URL or /etc/salt.
class Setup {
 public:
  Setup(std::optional<std::string> url, std::optional<std::string> config_dir,
        std::optional<std::string> server, std::vector<std::string> plugin_dirs, Output& output);

  const std::optional<std::string>& server() const { return server_; }  // --server

  MasterConfig config() const;  // For a URL, with just that.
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
  Options unchecked_options(const MasterConfig& config) const;

 private:
  std::optional<std::string> url_;
  std::optional<std::string> config_dir_;
  std::optional<std::string> server_;
  std::vector<std::string> plugin_dirs_;
  std::function<void(LogLevel, const std::string&)> log_;
};

std::string not_looked_up(const std::string& setting);  // Of one that holds an sdb:// value.

// Most are made from questions (see printer.hpp). Any other is a Registered<Command>. A thrown
// Error is printed, and its code becomes the exit status (kFailed: kUnreachable).
struct Command {
  std::string name;
  std::string summary;   // One line.
  std::string examples;  // Lines for the end of --help.
  std::vector<Parameter> parameters;
  std::function<Exit(const Setup& setup, const Request& request, Output& output)> run;
  std::vector<std::string> formats = {"table", "json", "yaml"};  // What --out takes.
  bool can_ask_server = false;
};

Exit exit_for(const std::exception& error);

const std::vector<Command>& all_commands();  // Sorted by name.

}  // namespace jobcache::cli
