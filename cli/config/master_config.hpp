#pragma once

#include <optional>
#include <string>

namespace jobcache::cli {

// A master's configuration as a msgpack map: `master` and all that it includes, merged in Salt's
// order, with Salt's defaults for the settings that matter here and root_dir applied to cachedir.
// Without `folder`, it is looked for where Salt would look.
//
// Throws kInvalid if there is none, or if any file of it cannot be read. Salt skips such a file,
// but it may be the one that names the store or says how long to keep jobs.
std::string read_master_config(const std::optional<std::string>& folder);

// The file `master` alone, as written; an empty map if there is none.
std::string read_main_file(const std::optional<std::string>& folder);

// Whether read_master_config would find any file to read.
bool has_master_config(const std::optional<std::string>& folder);

// From the current folder, with "." and ".." resolved and no slash at the end.
std::string absolute_path(const std::string& path);

}  // namespace jobcache::cli
