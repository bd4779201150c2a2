#pragma once

#include <optional>
#include <string>
#include <vector>

namespace jobcache::cli {

struct MasterConfig {
  struct File {
    std::string path;
    std::string settings;  // As written.
  };

  // A msgpack map: `master` and all that it includes, merged in Salt's order, with Salt's defaults
  // for the settings that matter here and root_dir applied to cachedir.
  std::string settings;
  std::vector<File> files;  // In that order.
  // Settings of ours that hold an sdb:// value, which only Salt can look up. `settings` lacks them.
  std::vector<std::string> unresolved;
};

// Without `folder`, it is looked for where Salt would look. With `drop_in`, a msgpack map, it is
// read as if master.d/jobcache.conf held that.
//
// Throws kInvalid if there is none, or if any file of it cannot be read. Salt skips such a file,
// but it may be the one that names the store or says how long to keep jobs.
MasterConfig read_master_config(const std::optional<std::string>& folder,
                                const std::string& drop_in = "");

// Whether read_master_config would find any file to read.
bool has_master_config(const std::optional<std::string>& folder);

// From the current folder, with "." and ".." resolved and no slash at the end.
std::string absolute_path(const std::string& path);

}  // namespace jobcache::cli
