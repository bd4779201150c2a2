// What surrounds a cache: the plugins, a bare store, and a master's whole set-up.
#pragma once

#include <jobcache/ask.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache {

struct PluginInfo {
  std::string name;
  std::string path;
  std::string description;
  int64_t abi = 0;
  bool is_sink = false;
  std::optional<std::string> schema;  // The statements that create or migrate its store.
};

// lib/jobcache of the build or installation that this code runs from.
std::string own_plugin_folder();

// Holds the folders returners, runners and engines of that installation.
std::string salt_modules_folder();

// The names of all plugin files in `plugin_dirs` and in the own folder, sorted.
std::vector<std::string> plugin_names(std::span<const std::string> plugin_dirs);

// Loads it. Throws kInvalid saying exactly what is wrong.
PluginInfo plugin_info(std::string_view name, std::span<const std::string> plugin_dirs);

// Of the store at Options::url, whatever waits in a spool. Throws kInvalid for a sink.
struct StoreInfo {
  bool is_empty = true;
  int64_t bytes = 0;  // The room that it takes; 0 if it does not tell.
};
StoreInfo store_info(const Options& options);

// Erases the jobs and notes to which no other master than Options::master has written, such as a
// benchmark's, and gives the room back. `erased` is told how many more have gone.
void erase_own_jobs(const Options& options, const std::function<void(int64_t)>& erased);

struct Diagnosis {
  enum Status { kOk, kWarning, kProblem };

  std::string check;  // One word; docs/commands.md lists them.
  Status status = kOk;
  std::string message;  // Unless it is fine, with the cure.
};

// What is wrong with the settings, jobcache's and Salt's. `config` is the master's configuration as
// msgpack, or empty. It loads the plugins, and touches no store.
std::vector<Diagnosis> check_settings(const Options& options, std::string_view config);

struct DoctorReport {
  std::vector<Diagnosis> findings;
  bool unreachable = false;
};

// That, and all that a master needs around its store. Under root it acts as the configuration's
// `user` for a while, so no other thread may run then. It writes a note to the store and erases it
// again; that creates a server's store if there is none, but never one on a disk.
DoctorReport examine_master(Options options, std::string_view config);

// Gives each finding as a row, and returns the exit status that they amount to.
Exit tell_findings(const DoctorReport& report, const Reply& reply);

}  // namespace jobcache
