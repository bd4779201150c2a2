// Feeds a queued mirror's sink from its queue: in order, and at the pace that the sink asks for.
#pragma once

#include "mirrors/sink.hpp"
#include "spool/generation.hpp"

namespace jobcache {

class Feeder {
 public:
  // The loads of these distinct jobs, without payloads, sorted.
  using LoadReader = std::function<std::vector<Fact>(std::span<const std::string>)>;

  // The first two must outlive it.
  Feeder(Store& store, const Mirror& mirror, LoadReader read_loads)
      : store_(store), mirror_(mirror), sink_(store), read_loads_(std::move(read_loads)) {}

  struct Step {
    size_t done = 0;                   // So many records are taken, or not for this sink.
    std::optional<std::string> cause;  // Why the next one, and it alone, was not taken,
    bool rejected = false;             // and whether it never will be.
    std::optional<Error> outage;
  };
  Step feed(Generation& generation, std::span<const Record> batch);

  bool is_paused() const;

 private:
  Store& store_;
  const Mirror& mirror_;
  Sink sink_;
  LoadReader read_loads_;
  Time paused_until_ = 0;
  int failures_ = 0;  // In a row.
};

}  // namespace jobcache
