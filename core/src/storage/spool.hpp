// Where writes wait on local disk while a store is down, and how a master's processes agree that
// it is. docs/outages.md shows the folder.
#pragma once

#include <functional>
#include <jobcache/files.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"
#include "storage/store.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork. Creates nothing until it is needed.
class Spool {
 public:
  Spool(std::string path, const Options& options, LogLines& log);

  const std::string& path() const { return path_; }
  void close();

  // Whether facts wait or an outage is on. One system call.
  bool in_use() const;

  std::optional<std::string> outage();  // Its cause.
  // Each is true for just one of the processes that call it, which then writes the log line.
  bool begin_outage(const std::string& cause);
  bool end_outage();

  // Whether the store keeps callers waiting. One that fails at once, or is only full, may be read.
  bool is_silent() const;
  void set_silent(bool silent);

  // True for one caller about once a second. Readers have turns only while the store is silent.
  enum class Probe { kWrite, kRead };
  bool take_probe_turn(Probe probe);
  void postpone_probes(Duration delay);

  // Runs `put` on the waiting facts' store. Throws kUnavailable if `bytes` more would pass the cap.
  void add(int64_t bytes, const std::function<void(Store&)>& put);
  Store& waiting();

  void set_aside(const Fact& fact);

  // Hands the next few facts to `deliver`, and forgets them once it has returned for all of their
  // jobs. Any process may take the next step; one at a time does.
  enum class Step { kMore, kBusy, kEmpty };
  Step drain_step(const std::function<void(std::span<const Fact>)>& deliver);

  // Ends in_use(), if nothing waits and no outage is on.
  void retire_if_idle();

  void measure(Backlog& backlog);

 private:
  // Some jobs that are being drained, and their facts without payloads, sorted.
  struct Plan {
    Space space = Space::kJobs;
    std::vector<std::string> jobs;
    std::vector<Fact> facts;
    uint64_t digest = 0;
  };

  const plugin::Folder& folder();
  int lock_file();
  plugin::ByteLock hold_gate(plugin::ByteLock::Mode mode);
  plugin::ByteLock enter();
  void close_if_removed();
  Store& rejected();
  Plan plan_for(Space space, std::vector<std::string> jobs);
  Plan next_plan();
  std::vector<Fact> next_batch(uint64_t& sent);
  void forget_drained();

  std::string path_;
  std::string in_use_path_;
  Options options_;
  LogLines& log_;
  std::optional<plugin::Folder> folder_;
  plugin::Fd lock_;
  std::optional<Store> waiting_;
  std::optional<Store> rejected_;
  Plan plan_;
};

}  // namespace jobcache
