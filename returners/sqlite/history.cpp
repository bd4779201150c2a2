#include "history.hpp"

#include <algorithm>

namespace jobcache::sqlite {
namespace {

constexpr int64_t kLargeJob = 32;  // Returns.
constexpr int64_t kStride = 64;    // Keys.
// A writer's turn at the backlog comes once in so many returns.
constexpr int64_t kReturnsPerTurn = 256;

struct Waiting {
  int64_t job;
  std::string from;
};

// Enters the next few keys of the oldest jobs, and says how much work that was: 0 if none is due.
int64_t enter_stride(Connection& sql) {
  std::vector<Waiting> jobs;
  for (Rows row =
           sql.query("SELECT job, key FROM backlog ORDER BY job LIMIT ?", {kJobsAbreast + 1});
       row.next();) {
    jobs.push_back({row.integer(0), std::string(row.bytes(1))});
  }
  if (std::ssize(jobs) <= kJobsAbreast) return 0;
  jobs.pop_back();

  std::string end = past_all_keys();
  for (const auto& [job, from] : jobs) end = std::min(end, stride_end(sql, job, from));
  int64_t work = kJobsAbreast;
  for (const auto& [job, from] : jobs) {
    if (from >= end) continue;
    sql.run(
        "INSERT OR IGNORE INTO history (kind, key, time, job) SELECT kind, key, time, job "
        "FROM facts WHERE job = ? AND kind = 3 AND key >= ? AND key < ?",
        {job, from, end});
    work += sqlite3_changes(sql.handle());
    if (end == past_all_keys()) {
      sql.run("DELETE FROM backlog WHERE job = ?", {job});
    } else {
      sql.run("UPDATE backlog SET key = ? WHERE job = ?", {end, job});
    }
  }
  return work;
}

bool has_entries(int64_t kind) {
  return kind == JOBCACHE_KIND_ROSTER || kind == JOBCACHE_KIND_RETURN;
}

}  // namespace

Entries::Entries(Connection& sql, int64_t job, std::span<const jobcache_fact> facts)
    : sql_(sql), job_(job) {
  const int64_t offered = std::ranges::count(facts, JOBCACHE_KIND_RETURN, &jobcache_fact::kind);
  if (offered == 0) return;
  if (Rows row = sql.query("SELECT key FROM backlog WHERE job = ?", {job}); row.next()) {
    waiting_from_ = row.bytes(0);
    return;
  }
  // A job joins the backlog as it becomes large, and so only once: latecomers are entered directly.
  const int64_t held =
      sql.integer("SELECT count(*) FROM (SELECT 1 FROM facts WHERE job = ? AND kind = 3 LIMIT ?)",
                  {job, kLargeJob});
  if (held < kLargeJob && held + offered >= kLargeJob) {
    sql.run("INSERT INTO backlog (job, key) VALUES (?, x'')", {job});
    waiting_from_.emplace();
  }
}

void Entries::add(const jobcache_fact& fact) {
  const std::string_view key = plugin::view(fact.key);
  if (fact.kind == JOBCACHE_KIND_RETURN && waiting_from_ && key >= *waiting_from_) {
    ++put_off_;
  } else if (has_entries(fact.kind)) {
    sql_.run("INSERT OR IGNORE INTO history (kind, key, time, job) VALUES (?, ?, ?, ?)",
             {fact.kind, key, fact.time, job_});
  }
}

void remove_entry(Connection& sql, int64_t job, int64_t kind, std::string_view key, int64_t time) {
  if (!has_entries(kind)) return;
  sql.run("DELETE FROM history WHERE kind = ? AND key = ? AND time = ? AND job = ?",
          {kind, key, time, job});
}

// Turns are drawn by lot, so that processes that write once and end do their share too.
void work_off_backlog(Connection& sql, int64_t put_off) {
  if (put_off == 0) return;
  uint32_t lot = 0;
  sqlite3_randomness(sizeof lot, &lot);
  if (lot % kReturnsPerTurn >= put_off) return;
  for (int64_t owed = 2 * std::max(put_off, kReturnsPerTurn); owed > 0;) {
    const int64_t work = enter_stride(sql);
    if (work == 0) return;
    owed -= work;
  }
}

std::string stride_end(Connection& sql, int64_t job, std::string_view from) {
  Rows row = sql.query(
      "SELECT key FROM facts WHERE job = ? AND kind = 3 AND key >= ? ORDER BY key LIMIT 1 OFFSET ?",
      {job, from, kStride});
  return row.next() ? std::string(row.bytes(0)) : past_all_keys();
}

const std::string& past_all_keys() {
  static const std::string key(JOBCACHE_MAX_NAME + 1, '\xff');
  return key;
}

void rebuild_history(Connection& sql) {
  sql.script(
      "DELETE FROM backlog; DELETE FROM history; INSERT INTO history (kind, key, time, job) "
      "SELECT kind, key, time, job FROM facts WHERE kind BETWEEN 2 AND 3");
}

}  // namespace jobcache::sqlite
