// Imports one job of Salt's local_cache. Its folder holds:
//
//   jid  nocache  endtime                    text, or empty
//   .load.p  .minions.p  .minions.<syndic>.p   msgpack
//   <minion>/return.p  <minion>/out.p        msgpack
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transfer/importer.hpp"

namespace jobcache {

// Paths are relative to the job's folder. What is not there is empty, as a live master may expire
// the job at any moment; what is there but cannot be read throws kInvalid.
class JobFolder {
 public:
  struct Entry {
    std::string name;
    bool is_folder = false;
  };
  struct File {
    std::string bytes;
    Time modified = 0;
  };

  virtual ~JobFolder() = default;
  virtual std::string name() const = 0;  // For messages.
  virtual std::vector<Entry> list(const std::string& path) const = 0;
  virtual std::optional<File> read(const std::string& path) const = 0;
};

// Takes all that is readable, and skips the rest by name.
void import_local_job(const JobFolder& folder, Importer& importer);

}  // namespace jobcache
