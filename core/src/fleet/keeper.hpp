// Sees to it that expiry erases nothing of what jobs say about minions.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core.hpp"

namespace jobcache {

// For one round of expiry. `core` must outlive it.
class NewsKeeper {
 public:
  explicit NewsKeeper(Core& core) : core_(core) {}

  struct Run {
    std::string minion;
    Time time = 0;
  };
  static std::vector<Run> highstates_in(const JobRecord& job);

  // Call it between reading jobs and erasing them, with their highstates. Returns those jobs that
  // must stay, sorted: neither the store nor the spool has room for their news.
  [[nodiscard]] std::vector<std::string> save(std::span<const std::string> jids,
                                              std::span<const Run> highstates);

  // A store that filled up before it was ever followed has no job that could go first. Their news
  // is then held in memory. Call this whenever there may be room for it.
  void write_held();

 private:
  std::vector<std::string> park(std::span<const std::string> jids);
  void note_states(std::span<const std::string> jids, std::span<const Run> highstates);
  bool try_to_write(std::span<const Fact> facts);

  Core& core_;
  std::vector<Fact> held_;
  std::map<std::string, Time> listed_;  // By minion: when its listed run was, as last read.
};

}  // namespace jobcache
