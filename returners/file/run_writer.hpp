#pragma once

#include <deque>

#include "run.hpp"

namespace jobcache::file {

// Makes a run from ascending keys, in one pass.
class RunWriter {
 public:
  // `filtered_keys` is at least the number of keys to come in the job sections. Without a `file`
  // the run is made in memory.
  RunWriter(RunName name, uint64_t filtered_keys, const File* file = nullptr);

  void add(std::string_view key, const Entry& entry);
  // Returns the run's bytes, unless they went to the file.
  std::string finish(Garbage garbage);

  // Ends the file with all that another process needs to go on from `next_key`.
  void suspend(std::string_view next_key);
  // Before any `add`. Takes up what the file holds and returns the key to go on from, which is
  // empty if it was not suspended.
  std::string resume();

 private:
  bool restore(std::string_view state, std::string& next_key);
  void close_block(size_t level);
  Entry write_page(std::string_view page);
  void flush();

  RunName name_;
  const File* file_;
  std::string pending_;
  uint64_t flushed_ = 0;
  std::deque<BlockWriter> levels_;  // The open block of each level, the leaves' first.
  std::string filter_;
  RunFooter footer_;
};

}  // namespace jobcache::file
