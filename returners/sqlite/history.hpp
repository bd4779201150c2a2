// Keeps the table `history`, which finds rosters and returns by key, across jobs.
//
// Each minion's entries lie on a page of their own, so entering a return at once would double the
// pages that it writes. The returns of a large job therefore wait in the table `backlog`, and are
// entered together with those of other large jobs, key by key: one page then takes many.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connection.hpp"

namespace jobcache::sqlite {

// So many large jobs are entered, or taken out, side by side.
inline constexpr int64_t kJobsAbreast = 16;

// One put's entries for one job. Make it before any of `facts` is stored.
class Entries {
 public:
  Entries(Connection& sql, int64_t job, std::span<const jobcache_fact> facts);

  void add(const jobcache_fact& fact);
  int64_t put_off() const { return put_off_; }

 private:
  Connection& sql_;
  int64_t job_;
  std::optional<std::string> waiting_from_;  // The job's key in `backlog`.
  int64_t put_off_ = 0;
};

// Does nothing if that fact has no entry.
void remove_entry(Connection& sql, int64_t job, int64_t kind, std::string_view key, int64_t time);

// Does the share of the backlog that falls to a writer who added `put_off` returns to it.
void work_off_backlog(Connection& sql, int64_t put_off);

// The key at which a short stride through a job's returns, begun at `from`, ends: past_all_keys()
// if it takes all the rest.
std::string stride_end(Connection& sql, int64_t job, std::string_view from);
const std::string& past_all_keys();

void rebuild_history(Connection& sql);

}  // namespace jobcache::sqlite
