// A made-up fleet, and what it sends. The same arguments always give the same bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace jobcache::bench {

// The master and the user of every job that a benchmark writes.
inline constexpr char kBenchName[] = "jobcache-bench";

enum class JobKind { kPing, kHighstate, kScheduled };

class Fleet {
 public:
  explicit Fleet(int64_t size);

  const std::vector<std::string>& minions() const { return minions_; }

  // Both msgpack. A ping has about 170 bytes, and a highstate, of 300 states, about 83,000.
  static std::string load(JobKind kind, std::string_view jid);
  void make_return(JobKind kind, std::string_view jid, int64_t minion, std::string& out) const;

 private:
  // The parts of a state's result that are alike on every minion of a role, packed.
  struct State {
    std::string up_to_changes;
    std::string up_to_start_time;
    std::string after_duration;
  };

  static std::vector<State> states_of(std::string_view role);
  void append_states(std::string_view jid, int64_t minion, std::string& out) const;

  std::vector<std::string> minions_;
  std::vector<std::vector<State>> roles_;
  std::vector<std::string> endings_;  // For each JobKind, a return's fixed entries.
};

}  // namespace jobcache::bench
