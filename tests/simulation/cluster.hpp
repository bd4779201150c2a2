// Three masters that share a store, and what their callers were told.
#pragma once

#include <functional>
#include <jobcache/cache.hpp>
#include <map>
#include <optional>
#include <vector>

#include "conformance/scratch.hpp"
#include "spool/generation.hpp"
#include "world.hpp"

namespace jobcache::simulation {

class Cluster {
 public:
  Cluster(uint64_t seed, OldFault fault);

  // Works under faults, heals them, and gives each promise that was broken.
  std::vector<std::string> run();

 private:
  enum Process { kWorker, kOtherWorker, kShipper, kMaintenance, kProcesses };

  struct Master {
    Options options;
    std::array<std::optional<Cache>, kProcesses> processes;
    bool runs_shipper = false;
    Duration clock_error = 0;
  };

  struct Sent {
    std::string payload;
    bool failed = false;
    int master = 0;
    bool acknowledged = false;
  };

  struct Run {
    std::string jid;
    std::string function;
    std::vector<std::string> minions;
    bool scheduled = false;
    std::map<std::string, std::vector<Sent>> returns;
  };

  bool call(int master, Process process, const std::function<void(Cache&)>& use);
  Process any_worker() { return world_.chance(50) ? kWorker : kOtherWorker; }
  void step();
  void publish(int master);
  void answer(int master, Run& run);
  void schedule(int master);
  void send(int master, Run& run, const std::string& minion, Sent sent);
  void pass_time(Duration duration);
  void stop_a_shipper(int master);
  void heal();
  void check_verdict(int master, const Run& run);
  void check_kept(Cache& reader, const Run& run);
  void expect(bool holds, const Run& run, const std::string& promise);

  conformance::Scratch scratch_;
  World world_;
  std::array<Master, kMasters> masters_;
  std::vector<Run> runs_;
  std::vector<std::string> broken_;
  std::vector<Generation> stopped_;
  std::vector<plugin::ByteLock> locks_;
};

}  // namespace jobcache::simulation
