// Reads jobs as they were at one instant, without holding the server up for a large one.
//
// One command takes a job's record with the facts that have no key. The others are then fetched in
// pages, less those that later puts added. If the record's epoch is the same afterwards, nothing
// was replaced or erased meanwhile; if not, snapshot.lua reads the job in a single step.
#pragma once

#include <functional>

#include "servers.hpp"

namespace jobcache::redis {

// The kinds in a set of JOBCACHE_KIND_BITs, in order.
std::vector<uint8_t> kinds_in(uint32_t kinds);

class Reader {
 public:
  using Consumer = std::function<void(const jobcache_fact&)>;

  Reader(plugin::Call& call, Servers& servers, std::span<const Keys> keys)
      : call_(call), servers_(servers), keys_(keys) {}

  // Damage is skipped, with a warning.
  void read(const jobcache_read_query& query, const Consumer& consume);

 private:
  struct Job;

  void read_records(std::span<Job> jobs);
  void look_for_lost_records(std::span<Job> jobs);
  void read_heads(std::span<Job> jobs);
  void read_payloads(std::span<Job> jobs);
  void confirm(std::span<Job> jobs);
  void read_at_once(Job& job);
  void take_record(Job& job, Value values);
  jobcache_fact* take_head(Job& job, uint8_t kind, std::string_view key, Value head);
  void take_payload(Job& job, jobcache_fact& fact, Value payload);
  std::vector<Reply> run(std::span<const Command> commands);
  bool wants_payload(uint8_t kind) const { return plugin::has_kind(query_->payload_kinds, kind); }

  plugin::Call& call_;
  Servers& servers_;
  std::span<const Keys> keys_;
  const jobcache_read_query* query_ = nullptr;
  std::vector<uint8_t> plain_kinds_;           // Those wanted with an empty key.
  std::vector<std::string> fields_;            // What to take from a job's own hash for them.
  std::vector<std::string_view> wanted_keys_;  // But for the empty one.
  uint32_t keyed_kinds_ = 0;                   // Those wanted with a key.
};

}  // namespace jobcache::redis
