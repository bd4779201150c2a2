// Empties a queue into its outlet, so that no fact holds up another.
#pragma once

#include <jobcache/cache.hpp>
#include <map>

#include "spool/outlet.hpp"
#include "spool/queue.hpp"

namespace jobcache {

// How far a call got. kBusy: another process is shipping. Facts are held if the store failed them,
// and them alone, without refusing them for good.
enum class Shipped { kAll, kAllButHeld, kSome, kBusy, kPaused };

// As Store: one thread at a time, and closed before a fork.
class Shipper {
 public:
  // All that it is given must outlive it.
  Shipper(const std::string& spool, Queue& queue, const Options& options, LogLines& log);

  void close();
  Store& rejected();  // Holds what was set aside.

  // Sends batches until the deadline, and one at least. Throws Error if the outlet is down, and
  // plugin::Failure if the queue cannot be used.
  Shipped ship(Outlet& outlet, Time deadline, DrainReport& report);

  Duration last_wait = 0;  // For the last batch that went through.

 private:
  struct Turn;

  Shipped ship_generation(Turn& turn, Generation& generation);
  Shipped ship_past_lock(Turn& turn, Generation generation);
  Shipped ship_records(Turn& turn, Generation& generation);
  void ship_batch(Turn& turn, Generation& generation, std::span<Record> batch);
  std::vector<Record> next_batch(Generation& generation) const;
  void give_up(Turn& turn, Generation& generation, Record& record, const Outlet::Step& step);

  std::string rejected_path_;
  Queue& queue_;
  Duration lease_;
  Options rejected_options_;
  LogLines& log_;
  std::optional<Store> rejected_;
  std::map<std::string, Generation> borrowed_;  // From stopped processes, by name.
  size_t batch_size_ = 256;
  Time next_retry_ = 0;  // Of the records that are held.
};

}  // namespace jobcache
