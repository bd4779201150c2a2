// Runs commands on whichever servers hold their shards, through redirections and failovers.
#pragma once

#include <map>

#include "topology.hpp"

namespace jobcache::redis {

// Running one twice must do no harm: it is sent again if its reply is lost.
struct Command {
  size_t shard = 0;
  Words words;
  // A file in schema/redis. If set, the words are the number of keys, the keys and the arguments.
  std::string_view script;
};

class Servers {
 public:
  enum class Mode {
    kPlain,        // An error reply is thrown as a Failure.
    kReplicated,   // Likewise, and the URL's number of replicas must confirm.
    kLocalDamage,  // A WRONGTYPE error is returned like any reply.
    kAnyError,     // So is every error that no retry can mend.
  };

  explicit Servers(Location location) : topology_(std::move(location)) {}

  // Returns a reply for each command, in one round trip a server. Commands run in no fixed order.
  std::vector<Reply> run(plugin::Call& call, std::span<const Command> commands,
                         Mode mode = Mode::kPlain);
  Reply run(plugin::Call& call, const Command& command, Mode mode = Mode::kPlain);

  // These describe the servers that the last `run` knew.
  const Address& owner(size_t shard) const { return topology_.owner(shard); }
  bool is_local() const { return local_; }
  // Grows whenever a shard may have passed to another process, in which a scan's cursor is void.
  uint64_t changes() const { return changes_; }

 private:
  struct Run;
  struct Task;

  void attempt(Run& run, const Address& server, std::vector<Task>& tasks);
  void settle(Run& run, const Address& server, Task& task, Reply reply);
  const Words& script_call(Connection& connection, std::string_view script, const Run& run);

  Topology topology_;
  // "EVALSHA <hash>", by server and script.
  std::map<std::pair<Address, std::string_view>, Words> script_calls_;
  bool local_ = false;
  uint64_t changes_ = 0;
};

// The refusal of a store whose marker holds `format`.
plugin::Failure unknown_format(std::string_view format);

}  // namespace jobcache::redis
