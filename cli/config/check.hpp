// What can go wrong between a master's configuration files.
#pragma once

#include <jobcache/setup.hpp>
#include <string>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

struct ConfigCheck {
  std::vector<Diagnosis> findings;  // About the files, which check_settings() does not see.
  std::string config;               // msgpack; empty for a URL, or if it cannot be read.
  std::optional<Options> options;   // None if the store is not known.
};
ConfigCheck check_files(const Setup& setup);  // Never throws an Error.

// Warns of each setting that `drop_in` would cancel, or that would cancel one of it.
std::vector<std::string> clashes_with(const Setup& setup, const std::string& drop_in);

// A setting that tells Salt where to find one kind of module, and our folder for it.
struct ModuleFolder {
  std::string setting;
  std::string path;
};
std::vector<ModuleFolder> module_folders();  // The returner's first.

}  // namespace jobcache::cli
