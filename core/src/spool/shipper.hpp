// Empties a queue into its store, so that no fact holds up another.
#pragma once

#include <jobcache/cache.hpp>

#include "mirrors/feeder.hpp"
#include "spool/queue.hpp"

namespace jobcache {

// How far a call got. kBusy: another process is shipping. Facts are held if the store failed them,
// and them alone, without refusing them for good.
enum class Shipped { kAll, kAllButHeld, kSome, kBusy, kPaused };

// As Store: one thread at a time, and closed before a fork.
class Shipper {
 public:
  // Is told of each batch that the store took, before the queue forgets it.
  using Receiver = std::function<void(std::span<const Fact>, std::span<const jobcache_receipt>)>;

  // All that it is given must outlive it.
  Shipper(const std::string& spool, Queue& queue, const Options& options, LogLines& log);

  void close() { rejected_.reset(); }
  Store& rejected();  // Holds what was set aside.

  // Sends batches until the deadline, and one at least. Throws Error if the store is down, and
  // plugin::Failure if the queue cannot be used.
  Shipped ship(Store& store, Time deadline, DrainReport& report);

  Receiver on_shipped;
  std::optional<Feeder> feeder;  // For a queued mirror that is a sink.
  Duration last_wait = 0;        // For the last batch that went through.

 private:
  struct Run;

  Shipped ship_generation(Run& run, Generation& generation);
  void ship_batch(Run& run, Generation& generation, std::span<Record> batch);
  bool feed_batch(Run& run, Generation& generation, std::span<Record> batch);
  std::vector<Record> next_batch(Generation& generation) const;
  std::optional<std::string> send(Run& run, Generation& generation, std::span<Record> batch);
  int64_t deliver_batch(Store& store, std::vector<Fact> facts, bool taken_over);
  void give_up(Run& run, Generation& generation, Record& record, const std::string& cause);

  std::string rejected_path_;
  Queue& queue_;
  Options rejected_options_;
  LogLines& log_;
  std::optional<Store> rejected_;
  size_t batch_size_ = 256;
  Time next_retry_ = 0;  // Of the records that are held.
};

}  // namespace jobcache
