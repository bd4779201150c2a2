// Rids a job of facts that fail their checksum, on any backend.
//
// A damaged fact still holds its place, so that no import of a backup could bring back the sound
// one; and a store can erase only whole jobs. So the job is saved to a file, erased, and written
// again without the damage. Should that be cut short, importing the file completes it.
#pragma once

#include <jobcache/files.hpp>
#include <string>
#include <vector>

#include "store/store.hpp"

namespace jobcache {

class Quarantine {
 public:
  Quarantine(Store& store, const Options& options);  // Creates the file.

  // Appends a sentence to `repairs` for each fact that it sets aside.
  void rewrite(Space space, const std::string& job, std::vector<std::string>& repairs);

 private:
  void save(std::span<const Fact> facts);
  Error cut_short(const Error& cause) const;

  Store& store_;
  const Options& options_;
  std::string path_;
  plugin::Fd file_;
};

}  // namespace jobcache
