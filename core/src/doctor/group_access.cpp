#include "doctor/group_access.hpp"

#include <grp.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/shell.hpp"
#include "base/text.hpp"
#include "repair/local_files.hpp"

namespace jobcache {
namespace {

// The folder with all that is in it, or the file with those that SQLite keeps beside it.
std::vector<std::string> files_of(const std::string& path) {
  std::vector<std::string> files = {path, path + "-wal", path + "-shm", path + "-lock"};
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    files.push_back(at->path());
  }
  return files;
}

bool is_closed_to(gid_t group, const std::string& file) {
  struct stat about {};
  if (stat(file.c_str(), &about) != 0) return false;
  const mode_t needed = S_ISDIR(about.st_mode) ? S_IRWXG : S_IRGRP | S_IWGRP;
  return about.st_gid != group || (about.st_mode & needed) != needed;
}

}  // namespace

std::vector<Diagnosis> check_group_access(const Options& options) {
  const group* entry = options.group.empty() ? nullptr : getgrnam(options.group.c_str());
  if (entry == nullptr) return {};
  const gid_t group = entry->gr_gid;
  std::vector<Diagnosis> findings;
  for (const std::string& path : {local_path_of(options.url).value_or(""), options.spool_dir}) {
    struct stat about {};
    if (stat(path.c_str(), &about) != 0) continue;
    if (std::ranges::any_of(files_of(path), std::bind_front(is_closed_to, group))) {
      const bool is_folder = S_ISDIR(about.st_mode);
      const std::string files = for_shell(path) + (is_folder ? "" : "*");
      findings.push_back(
          {"group", Diagnosis::kProblem,
           concat(path, " is not all open to the group ", options.group,
                  ", of which the master's user must be a member; run `chgrp -R ",
                  for_shell(options.group), " ", files, " && chmod -R g+rwX ", files,
                  is_folder ? concat(" && find ", files, " -type d -exec chmod g+s {} +`") : "`")});
    }
    for (std::string above = parent_of(path); above != "/"; above = parent_of(above)) {
      if (stat(above.c_str(), &about) != 0 ||
          (about.st_mode & (about.st_gid == group ? S_IXGRP : S_IXOTH)) != 0)
        continue;
      findings.push_back(
          {"group", Diagnosis::kWarning,
           concat("the group ", options.group, " may not enter ", above, " on its way to ", path,
                  "; run `chmod go+x ", for_shell(above), "`")});
    }
  }
  return findings;
}

}  // namespace jobcache
