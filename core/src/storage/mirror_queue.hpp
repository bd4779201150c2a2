// A writer's side of a mirror: it puts copies into the mirror's queue. mirrors/ empties that.
#pragma once

#include <memory>

#include "spool/spool.hpp"

namespace jobcache {

// The same on every master, and no secret.
std::string id_of(const Mirror& mirror);

std::string mirror_folder(std::string_view id, const Options& options);  // Its spool's.

// The time of this master's first write while it had this mirror, if that sends `jobs`. It is
// INT64_MAX if there was none.
Time first_write_for(std::string_view id, const Options& options);

// For people: its name, or else its URL without secrets. Those that look alike are numbered.
std::string shown_name(const Mirror& mirror, const Options& options);

// As Store: one thread at a time, and closed before a fork.
class MirrorQueue {
 public:
  // How far some facts have come. kShipped: stored, from the store's queue.
  enum class Stage { kStored, kQueued, kShipped };

  // The loads of these distinct jobs, without payloads, sorted.
  using LoadReader = std::function<std::vector<Fact>(std::span<const std::string>)>;

  // All that it is given must outlive it.
  MirrorQueue(const Mirror& mirror, const Options& options, LogLines& log, LoadReader read_loads);

  // Queues those of the facts that the mirror wants. Never throws; what goes wrong is logged.
  void offer(std::span<const Fact> facts, std::span<const jobcache_receipt> receipts, Stage stage);
  void close();

  const Mirror& settings;
  LogLines& log;
  const LoadReader read_loads;
  Spool spool;
  // Set by whoever ships. They live here so that a fork finds the store and closes it.
  std::optional<Store> store;
  std::unique_ptr<Outlet> outlet;

 private:
  std::vector<Fact> news_for_sink(std::span<const Fact> facts,
                                  std::span<const jobcache_receipt> receipts);

  void note_first_write(std::span<const Fact> facts);

  const Options& options_;
  bool noted_first_write_ = false;
  bool is_sink_ = false;
  bool is_loaded_ = false;     // Its plugin. Otherwise `is_sink_` is a guess.
  bool loses_writes_ = false;  // The last copies did not reach the queue.
};

}  // namespace jobcache
