// Where a shipper empties a queue: a store, or a sink.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "spool/generation.hpp"
#include "store/store.hpp"

namespace jobcache {

// As Store: one thread at a time, and closed before a fork.
class Outlet {
 public:
  struct Step {
    size_t done = 0;                   // So many records are taken, or not for this outlet.
    int64_t delivered = 0;             // The distinct facts among them.
    std::optional<std::string> cause;  // Why the next record, and it alone, was not taken,
    bool rejected = false;             // and whether it never will be.
    std::optional<Error> outage;
  };

  virtual ~Outlet() = default;

  virtual Store& store() = 0;
  // Takes some of the first records, which keep no payloads. May also throw Error for an outage.
  virtual Step take(Generation& generation, std::span<const Record> batch) = 0;
  // Is told of a record that will be set aside.
  virtual void do_without(const Record& /*record*/) {}
  virtual bool is_paused() const { return false; }

  bool is_sink() { return store().plugin().is_sink(); }
};

}  // namespace jobcache
