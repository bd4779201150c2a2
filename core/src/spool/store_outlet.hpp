// Empties a queue into a store, in large batches.
#pragma once

#include <functional>

#include "bases/coded_store.hpp"
#include "spool/outlet.hpp"

namespace jobcache {

class StoreOutlet : public Outlet {
 public:
  // Is told of each batch that the store took, before the queue forgets it.
  using Receiver = std::function<void(std::span<const Fact>, std::span<const jobcache_receipt>)>;

  // The store must outlive it, and so must `coded`, which is as for deliver().
  explicit StoreOutlet(Store& store, CodedStore* coded = nullptr, Receiver receiver = {})
      : store_(store), coded_(coded), receiver_(std::move(receiver)) {}

  Store& store() override { return store_; }
  Step take(Generation& generation, std::span<const Record> batch) override;
  void do_without(const Record& record) override;

 private:
  Step attempt(Generation& generation, std::span<const Record> batch);
  int64_t deliver_batch(std::vector<Fact> facts, bool taken_over);

  Store& store_;
  CodedStore* coded_;
  Receiver receiver_;
};

}  // namespace jobcache
