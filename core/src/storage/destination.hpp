// One store or sink with its health, its queue and its shipper. Decides which way each write goes.
#pragma once

#include <exception>

#include "mirrors/watch_list.hpp"
#include "spool/shipper.hpp"
#include "spool/store_health.hpp"
#include "spool/write_behind.hpp"
#include "storage/storage.hpp"

namespace jobcache {

struct Written {
  std::vector<jobcache_receipt> receipts;
  bool queued = false;         // Then the receipts are the queue's.
  std::exception_ptr refusal;  // The store set a fact aside; the rest is kept.
};

// As Store: one thread at a time, and closed before a fork.
class Destination {
 public:
  // A mirror always queues, and any failure of it is an outage, even a plugin that will not load.
  enum class Role { kPrimary, kMirror, kQueuedMirror };

  // The options and the log must outlive it.
  Destination(Mirror settings, Role role, const Options& options, LogLines& log);

  Store& store();
  bool is_loaded() const { return store_.has_value(); }
  bool is_sink() const;
  const Mirror& settings() const { return settings_; }
  const std::string& name() const { return name_; }
  std::string id() const;  // The same on every master, and no secret.
  void close();

  // Into the store, or else the queue. With no time left, straight into the queue.
  Written put(std::span<const Fact> facts, Duration timeout);
  bool defers_writes();

  Queue* waiting();  // Null if nothing waits.

  // Reads by `use`, and changes nothing. Gives the cause if the store is down.
  std::optional<std::string> ask(const std::function<void(Store&)>& use);

  // Ships until the deadline. Throws while the store is down.
  // The shipper is the process that workers may leave their writes to: it must soon call again.
  Shipped drain(Time deadline, bool as_shipper, DrainReport& report);
  void queue_rejected();  // What was set aside, for another try.
  std::optional<Backlog> backlog();

  bool has_shipper() const { return health_.has_shipper(health_.state()); }
  WatchList& watch_list() { return watch_list_; }

  Feeder::LoadReader read_loads;
  Shipper::Receiver& on_shipped() { return shipper_.on_shipped; }
  bool loses_writes = false;  // Whether the last write reached neither store nor queue.

 private:
  bool queues() const;
  bool is_fed_by_shipper() const;
  bool must_defer(const StoreHealth::State& state);
  Written put_in_store(std::span<const Fact> facts, Duration timeout);
  Written put_in_queue(std::span<const Fact> facts, const Error& cause);
  Shipped ship(Time deadline, Duration timeout, DrainReport& report);
  void ship_in_passing(Duration timeout);
  void note_outage(const std::string& cause, bool silent);
  void note_recovery();

  Mirror settings_;
  std::string name_;
  std::string spool_;  // Its folder; empty if there is none.
  Role role_;
  const Options& options_;
  LogLines& log_;
  std::optional<Store> store_;
  StoreHealth health_;
  Queue queue_;
  Shipper shipper_;
  WatchList watch_list_;
  WaitingDebt debt_;
  Time next_look_at_queue_ = 0;
  std::optional<std::string> read_failure_;  // That this process has logged,
  Time next_read_ = 0;                       // and until when it spares itself another.
};

}  // namespace jobcache
