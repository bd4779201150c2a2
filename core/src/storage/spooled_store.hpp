// The store with its spool. Decides which way each write goes.
#pragma once

#include <exception>

#include "spool/lag.hpp"
#include "spool/spool.hpp"
#include "spool/store_outlet.hpp"
#include "spool/write_behind.hpp"

namespace jobcache {

struct Written {
  std::vector<jobcache_receipt> receipts;
  bool queued = false;         // Then the receipts are the queue's.
  std::exception_ptr refusal;  // The store set a fact aside; the rest is kept.
};

// As Store: one thread at a time, and closed before a fork.
class SpooledStore {
 public:
  // The options and the log must outlive it.
  SpooledStore(const Options& options, LogLines& log, StoreOutlet::Receiver on_shipped);

  Store& store() { return store_; }
  CodedStore& coded() { return coded_; }
  Spool& spool() { return spool_; }
  void close();

  Written put(std::span<const Fact> facts);  // Into the store, or else the queue.
  bool defers_writes();

  Queue* waiting();  // Null if nothing waits.

  // Reads by `use`, and changes nothing. Gives the cause if the store is down.
  std::optional<std::string> ask(const std::function<void(Store&)>& use);

  Shipped drain(Time deadline, bool as_shipper, DrainReport& report);  // As Spool::drain.

 private:
  bool queues() const { return spool_.exists() && options_.spool_on_outage; }
  bool must_defer(const StoreHealth::State& state);
  Written put_or_defer(std::span<const Fact> facts);
  Written put_in_store(std::span<const Fact> facts);
  Written put_in_queue(std::span<const Fact> facts, const Error& cause);
  void ship(Duration budget, DrainReport& report);
  void ship_in_passing();

  const Options& options_;
  LogLines& log_;
  Store store_;
  CodedStore coded_{store_};
  StoreOutlet outlet_;
  Spool spool_;
  StoreHealth& health_ = spool_.health();
  WaitingDebt debt_;
  LagRule lag_;
  Time next_look_at_queue_ = 0;
  std::string read_failure_;  // The last one,
  Time next_read_ = 0;        // and until when this process spares itself another.
};

}  // namespace jobcache
