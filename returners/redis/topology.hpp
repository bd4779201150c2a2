// Which server holds each shard, and the one kept connection to each server.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <optional>

#include "connection.hpp"
#include "layout.hpp"

namespace jobcache::redis {

class Topology {
 public:
  explicit Topology(Location location);

  const Location& location() const { return location_; }
  // Learns where the shards are, unless that is known and recent enough.
  void refresh(const Deadline& deadline);
  // After `refresh`.
  const Address& owner(size_t shard) const { return owners_.at(shard); }
  void move(size_t shard, Address owner) { owners_.at(shard) = std::move(owner); }

  bool is_connected(const Address& address) const;
  // The kept connection, or a new one that has logged in and checked what kind of server this is.
  Connection& connection(const Address& address, const Deadline& deadline);
  // Drops the connection to a server that failed, and doubts where the shards are.
  void distrust(const Address& address);

 private:
  using Question = std::function<void(const Address&, const Deadline&)>;

  void ask_around(const Deadline& deadline, const Question& question);
  void ask_sentinel(const Address& sentinel, const Deadline& deadline);
  void ask_cluster(const Address& node, const Deadline& deadline);
  void greet(Connection& connection, const Deadline& deadline) const;
  Connection connect(const Address& address, const Deadline& deadline);
  void disconnect(const Address& address);

  Location location_;
  std::optional<Certificates> certificates_;
  std::vector<Address> informants_;  // Sentinels or cluster nodes; those that failed come last.
  std::array<Address, kShards> owners_;
  bool known_ = false;
  Clock::time_point next_check_;
  Milliseconds last_answer_{};  // How long the last informant took.
  std::optional<Connection> sentinel_;
  std::list<Connection> connections_;
};

}  // namespace jobcache::redis
