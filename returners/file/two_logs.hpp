// What the plugin offers: a log for jobs, and a second one for the notes that are replaced often.
//
// Room comes back by copying what is still needed out of a log's oldest segment. Among jobs, the
// replaced notes would have all history copied again and again for their sake.
#pragma once

#include "store.hpp"

namespace jobcache::file {

class TwoLogs {
 public:
  static constexpr bool kGuardsKinds = true;
  static constexpr bool kReportsLosses = true;

  TwoLogs(Call& call, const jobcache_settings& settings);

  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts);
  void erase(Call& call, std::span<jobcache_erasure> jobs);
  void read(Call& call, const jobcache_read_query& query);
  void scan(Call& call, const jobcache_scan_query& query);
  bool tidy(Call& call);
  void describe(Call& call, jobcache_about& about);
  void examine(Call& call, jobcache_examination examination);

  void history(Call& call, const jobcache_history_query& query) { main_.history(call, query); }
  void count_returns(Call& call, std::span<const jobcache_bytes> jobs, std::span<int64_t> returns) {
    main_.count_returns(call, jobs, returns);
  }
  void feed(Call& call, const jobcache_feed_query& query) { main_.feed(call, query); }
  void put_spare(Call& call, std::string_view name, std::string_view bytes) {
    main_.put_spare(call, name, bytes);
  }
  void read_spares(Call& call, std::string_view name) { main_.read_spares(call, name); }
  int64_t raise_format(Call& call, int64_t at_least) { return main_.raise_format(call, at_least); }

 private:
  void open_notes(Call& call, bool may_create);
  // False if there is no such log, which only the first of its notes creates.
  template <class Work>
  bool with_notes(Call& call, const Work& work);

  std::string url_;
  std::string group_;
  bool power_safe_;
  Store main_;
  std::optional<Store> notes_;
};

}  // namespace jobcache::file
