// Whether a master's configuration would make Salt use jobcache, and use it as meant.
#pragma once

#include <string>
#include <vector>

#include "command.hpp"

namespace jobcache::cli {

// Each is a sentence with its cure.
struct ConfigFindings {
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
};

// Loads the plugins but touches no store. For a URL, checks that alone. Never throws an Error.
ConfigFindings check_config(const Setup& setup);

// Warns of each list in the file `master` that the output of salt-config would replace.
std::vector<std::string> lists_at_risk(const Setup& setup);

// A setting that tells Salt where to find one kind of module, and our folder for it.
struct ModuleFolder {
  std::string setting;
  std::string path;
};
std::vector<ModuleFolder> module_folders();  // The returner's first.

}  // namespace jobcache::cli
