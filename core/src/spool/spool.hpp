// All that a master keeps on its own disk for one destination, which is the store or a mirror: the
// queue, what was set aside, and whether the destination is up.
#pragma once

#include <functional>

#include "spool/backlog.hpp"
#include "spool/shipper.hpp"
#include "spool/store_health.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork.
class Spool {
 public:
  // Gives the outlet, loading its plugin if need be. What it throws is an outage.
  using OutletSource = std::function<Outlet&()>;

  struct Label {
    std::string name;  // Holds no secret.
    bool mirror = false;
    std::string outage;  // Begins the log line that tells of one.
    bool queues = true;  // Whether writes wait here in an outage.
  };

  // Without a `folder` nothing can wait. The options and the log must outlive it.
  Spool(std::string folder, Label label, const Options& options, LogLines& log);

  bool exists() const { return !folder_.empty(); }
  const std::string& folder() const { return folder_; }
  const Label& label() const { return label_; }
  Queue& queue() { return queue_; }
  StoreHealth& health() { return health_; }
  Store& rejected() { return shipper_.rejected(); }
  void close();

  // Of all the master's processes, the first that calls one of these logs it.
  void note_outage(const std::string& cause, bool silent);
  void note_recovery();
  bool logged_outage = false;  // This process has done so already, when a read failed.

  bool is_empty() const { return queue_.is_empty() && !has_old_spool(); }
  // No fact waits that came before this time. It is 0 where that cannot be told.
  Time shipped_until(Time now) { return has_old_spool() ? 0 : queue_.shipped_until(now); }
  Backlog backlog();

  // Both ship until the deadline, and throw while the destination is down.
  Shipped ship(const OutletSource& source, Time deadline, Duration timeout, DrainReport& report);
  // The shipper is the process that workers may leave their writes to: it must soon call again.
  Shipped drain(const OutletSource& source, Time deadline, bool as_shipper, DrainReport& report);

  void queue_rejected();  // What was set aside, for another try.
  // Moves a spool of the first format, which is a `file` store, into the queue. Shipping does so.
  void take_in_old_spool(Time deadline);

 private:
  bool has_old_spool() const;

  std::string folder_;
  Label label_;
  const Options& options_;
  LogLines& log_;
  StoreHealth health_;
  Queue queue_;
  Shipper shipper_;
};

// Calls `turn` with one near deadline after another, so that other threads get their turns in
// between. False if something still waits at `deadline`, or all that waits is put off.
bool drain_in_turns(Time deadline, const std::function<Shipped(Time)>& turn);

}  // namespace jobcache
