// Temporary folders, and stores in them.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <jobcache/files.hpp>
#include <string>

namespace jobcache::conformance {

class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "jobcache-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw plugin::system_failure("create", path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  // Of a `file` or `sqlite` store that has folder() to itself.
  std::string url(const std::string& backend) const {
    return backend + "://" + folder() + (backend == "sqlite" ? "/jobs.db" : "");
  }
  std::string folder() const { return path_ + "/store"; }

 private:
  std::string path_;
};

}  // namespace jobcache::conformance
