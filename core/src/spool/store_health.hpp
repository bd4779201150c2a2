// Whether a store is up, and whether a shipper serves it, as all of a master's processes see it.
#pragma once

#include <functional>
#include <jobcache/files.hpp>
#include <jobcache/options.hpp>
#include <optional>
#include <string>

namespace jobcache {

// Nobody waits for the shipper, so it gets through to a store that is too slow for workers.
inline constexpr int kShipperPatience = 4;

// A shipper that shows no sign of life for this long is held to be stopped.
Duration shipper_lease(const Options& options);

// As Store: one thread at a time, and closed before a fork. Never throws: without a spool, or when
// its disk is full, each process keeps what it knows to itself.
class StoreHealth {
 public:
  // Its times are steady_time()s, which setting the clock does not move.
  struct State {
    uint32_t down = 0;
    uint32_t silent = 0;  // Its last failure kept the caller waiting.
    Time next_turn = 0;   // From when a process may try the store again, or ship in passing.
    Time shipper_until = 0;
    Duration shipper_wait = 0;  // For the last batch.
    char cause[992] = {};
  };

  // In the file `spool`/health. The options must outlive it.
  StoreHealth(std::string spool, const Options& options);
  void close();

  State state() const;

  // Each is true for just one of the processes that call it, which then writes the log line.
  bool note_down(const std::string& cause, bool silent);
  bool note_up();

  // True for one caller, who must then end the turn. The next is due after `rest`.
  bool take_turn();
  void end_turn(Duration rest);

  // This process is the shipper for the next seconds, unless it ends.
  void note_shipper();
  void note_shipper_wait(Duration wait);
  bool has_shipper(const State& state) const;

 private:
  void change(const std::function<void(State&)>& edit);

  std::string spool_;
  std::string path_;
  const Options& options_;
  std::optional<State> unshared_;
  plugin::Fd shipper_file_;
  std::optional<plugin::ByteLock> shipper_lock_;
};

}  // namespace jobcache
