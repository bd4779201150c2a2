// The Redis backend. Its slots are spread over store.cpp, writer.cpp, reader.cpp, history.cpp,
// feed.cpp, spares.cpp and examine.cpp.
#pragma once

#include "servers.hpp"

namespace jobcache::redis {

class Store {
 public:
  static constexpr bool kGuardsKinds = true;
  static constexpr bool kReportsLosses = true;

  Store(plugin::Call& call, const jobcache_settings& settings);

  void put(plugin::Call& call, std::span<const jobcache_fact> facts,
           std::span<jobcache_receipt> receipts);
  void read(plugin::Call& call, const jobcache_read_query& query);
  void scan(plugin::Call& call, const jobcache_scan_query& query);
  void erase(plugin::Call& call, std::span<jobcache_erasure> jobs);
  void history(plugin::Call& call, const jobcache_history_query& query);
  void count_returns(plugin::Call& call, std::span<const jobcache_bytes> jobs,
                     std::span<int64_t> returns);
  void feed(plugin::Call& call, const jobcache_feed_query& query);
  void put_spare(plugin::Call& call, std::string_view name, std::string_view bytes);
  void read_spares(plugin::Call& call, std::string_view name);
  bool tidy(plugin::Call& call);
  void describe(plugin::Call& call, jobcache_about& about);
  int64_t raise_format(plugin::Call& call, int64_t at_least);
  void examine(plugin::Call& call, jobcache_examination examination);

 private:
  Store(plugin::Call& call, const jobcache_settings& settings, const Location& location);

  std::vector<Reply> read_markers(plugin::Call& call);
  std::vector<Command> raising(std::span<const Reply> markers) const;
  bool shorten_feed(plugin::Call& call);  // True if there may be more to remove.
  void check_settings(plugin::Call& call);
  Command put_command(std::span<const jobcache_fact> facts, uint32_t guarded);
  Command erase_command(const jobcache_erasure& erasure, std::string_view record);
  // Eight bytes that no other call of any process uses.
  std::string token() { return encoded(next_token_++); }

  Servers servers_;
  std::vector<Keys> keys_;  // By shard.
  bool power_safe_;
  uint64_t next_token_ = 0;
  int64_t format_ = 0;
  bool marked_ = false;  // Whether every shard is known to have had its marker.
};

}  // namespace jobcache::redis
