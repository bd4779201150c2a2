// One store with its spool: what happens around a call when the store is down, or was.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/spool.hpp"
#include "storage/store.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork.
class Channel {
 public:
  // For a mirror every failure counts as an outage, even a plugin that will not load.
  enum class Role { kPrimary, kMirror };

  Channel(std::string url, Role role, const Options& options, LogLines& log);

  Store& store();
  bool is_sink() const { return store_ && store_->plugin().is_sink(); }
  void close();

  // Into the store, or else the spool. With no time left, straight into the spool.
  std::vector<jobcache_receipt> put(std::span<const Fact> facts, Duration timeout);

  // The spool's facts, if any may wait. Read them before the store's: a fact that is being drained
  // is then in one answer or the other.
  Store* waiting();

  // Reads by `use`, after a little draining. Gives the cause if the store is down.
  std::optional<std::string> ask(const std::function<void(Store&)>& use);

  void drain(Time deadline, DrainReport& report);
  std::optional<Backlog> backlog();

  // Whether the last write reached neither store nor spool.
  bool loses_writes = false;

 private:
  std::optional<std::string> attempt(const std::function<void()>& call, Duration timeout);
  std::optional<std::string> write(const std::function<void()>& call, Duration timeout);
  bool drain_until(Time deadline, DrainReport& report);
  bool drain_a_little();
  std::vector<jobcache_receipt> deliver(std::span<const Fact> facts);
  void deliver_or_set_aside(std::span<const Fact> facts, DrainReport& report);
  void note_outage(const std::string& cause, bool silent);
  void note_recovery();
  Duration probe_timeout() const;
  bool spools() const;

  std::string url_;
  std::string name_;
  Role role_;
  const Options& options_;
  LogLines& log_;
  std::optional<Store> store_;
  std::optional<Spool> spool_;
  bool down_unshared_ = false;  // An outage that no spool folder could record.
  Time last_pulse_ = 0;
};

}  // namespace jobcache
