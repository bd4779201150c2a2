#include "facts.hpp"
#include "feed.hpp"
#include "history.hpp"

namespace jobcache::sqlite {
namespace {

using plugin::view;
using Transaction = Database::Transaction;
using Clock = std::chrono::steady_clock;

// Larger values go to `blobs`.
constexpr size_t kMostInlineBytes = 300;
// SQLite copies a value that it inserts. Larger ones fill a row of zeros in place, which is slower.
constexpr size_t kMostCopiedBytes = size_t{8} << 20;

// Upkeep works for this long, commits, and then stays away for long enough that every waiting
// writer tries the lock.
constexpr std::chrono::milliseconds kSlice{8};
void let_writers_in() { sqlite3_sleep(2); }

// Runs `work(until)` as one transaction. On a full disk it tries ever shorter ones, until one fits
// into the room that the log has.
template <class Work>
void in_a_slice(Database& database, const Work& work) {
  for (std::chrono::microseconds slice = kSlice;; slice /= 4) {
    try {
      Transaction transaction(database, Transaction::kWrite);
      work(Clock::now() + slice);
      transaction.commit();
      return;
    } catch (const Error& error) {
      if (!error.is_lack_of_room() || slice.count() == 0) throw;
      database.rewind_log();
    }
  }
}

Value stored(Connection& sql, jobcache_bytes bytes) {
  if (bytes.size <= kMostInlineBytes) return view(bytes);
  if (bytes.size <= kMostCopiedBytes) {
    sql.run("INSERT INTO blobs (bytes) VALUES (?)", {view(bytes)});
    return sqlite3_last_insert_rowid(sql.handle());
  }
  sql.run("INSERT INTO blobs (bytes) VALUES (zeroblob(?))", {static_cast<int64_t>(bytes.size)});
  const int64_t id = sqlite3_last_insert_rowid(sql.handle());
  sqlite3_blob* blob = nullptr;
  int code = sqlite3_blob_open(sql.handle(), "main", "blobs", "bytes", id, 1, &blob);
  const std::unique_ptr<sqlite3_blob, decltype(&sqlite3_blob_close)> owner(blob,
                                                                           sqlite3_blob_close);
  if (code == SQLITE_OK)
    code = sqlite3_blob_write(blob, bytes.data, static_cast<int>(bytes.size), 0);
  if (code != SQLITE_OK) throw sql.error(code);
  return id;
}

// Deletes the blobs that a row's first two columns, summary and payload, refer to.
void delete_blobs(Connection& sql, const Rows& row) {
  for (const int column : {0, 1}) {
    const Value value = row.value(column);
    if (std::holds_alternative<int64_t>(value)) sql.run("DELETE FROM blobs WHERE id = ?", {value});
  }
}

// The id of the job that all of `facts` are about, which is made if need be.
int64_t job_for(Connection& sql, std::span<const jobcache_fact> facts) {
  const int64_t space = facts[0].space;
  const std::string_view name = view(facts[0].job);
  int64_t started = INT64_MAX;
  for (const jobcache_fact& fact : facts) started = std::min(started, fact.started);

  if (Rows job =
          sql.query("SELECT id, started FROM jobs WHERE space = ? AND name = ?", {space, name});
      job.next()) {
    const int64_t id = job.integer(0);
    if (started < job.integer(1)) {
      announce_vacancy(sql, space, name, job.integer(1));
      sql.run("UPDATE jobs SET started = ? WHERE space = ? AND name = ?", {started, space, name});
    }
    return id;
  }
  const int64_t id = sql.integer(
      "SELECT 1 + max((SELECT ifnull(max(id), 0) FROM jobs), "
      "(SELECT ifnull(max(id), 0) FROM erased))");
  sql.run("INSERT INTO jobs (space, name, id, started) VALUES (?, ?, ?, ?)",
          {space, name, id, started});
  return id;
}

// A return is nearly always new, so a small one is inserted without a look first.
bool added_unseen(Connection& sql, int64_t job, const jobcache_fact& fact) {
  if (fact.kind != JOBCACHE_KIND_RETURN) return false;
  if (std::max(fact.summary.size, fact.payload.size) > kMostInlineBytes) return false;
  sql.run(
      "INSERT OR IGNORE INTO facts (job, kind, key, time, rank, digest, master, summary, payload) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {job, fact.kind, view(fact.key), fact.time, fact.rank, static_cast<int64_t>(fact.digest),
       view(fact.master), view(fact.summary), view(fact.payload)});
  return sqlite3_changes(sql.handle()) == 1;
}

jobcache_receipt offer(Connection& sql, int64_t job, Entries& entries, const jobcache_fact& fact,
                       uint32_t guarded) {
  jobcache_receipt receipt{JOBCACHE_ADDED};
  if (added_unseen(sql, job, fact)) {
    entries.add(fact);
    return receipt;
  }
  if (Rows row = sql.query("SELECT summary, payload, rank, master, digest, time FROM facts "
                           "WHERE job = ? AND kind = ? AND key = ?",
                           {job, fact.kind, view(fact.key)});
      row.next()) {
    receipt = plugin::contest(fact,
                              {.rank = row.integer(2),
                               .master = plugin::bytes(row.bytes(3)),
                               .digest = static_cast<uint64_t>(row.integer(4))},
                              guarded);
    if (receipt.verdict == JOBCACHE_KEPT) return receipt;
    delete_blobs(sql, row);
    remove_entry(sql, job, fact.kind, view(fact.key), row.integer(5));
  }
  // OR FAIL spares SQLite a journal for the statement: any failure ends the transaction anyway.
  sql.run(receipt.verdict == JOBCACHE_ADDED
              ? "INSERT OR FAIL INTO facts (job, kind, key, time, rank, digest, master, summary, "
                "payload) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
              : "UPDATE OR FAIL facts SET time = ?4, rank = ?5, digest = ?6, master = ?7, "
                "summary = ?8, payload = ?9 WHERE job = ?1 AND kind = ?2 AND key = ?3",
          {job, fact.kind, view(fact.key), fact.time, fact.rank, static_cast<int64_t>(fact.digest),
           view(fact.master), stored(sql, fact.summary), stored(sql, fact.payload)});
  entries.add(fact);
  return receipt;
}

// Returns how many returns it left in the backlog.
int64_t put_job(Connection& sql, std::span<const jobcache_fact> facts,
                std::span<jobcache_receipt> receipts, uint32_t guarded) {
  const int64_t job = job_for(sql, facts);
  Entries entries(sql, job, facts);
  // The unconditional facts go first, as one of them may be what drops the others.
  for (size_t i = 0; i < facts.size(); ++i) {
    if (facts[i].unless_kind == 0) receipts[i] = offer(sql, job, entries, facts[i], guarded);
  }
  uint8_t looked_for = 0;
  bool held = false;
  for (size_t i = 0; i < facts.size(); ++i) {
    const uint8_t kind = facts[i].unless_kind;
    if (kind == 0) continue;
    if (std::exchange(looked_for, kind) != kind) {
      held = sql.integer("SELECT 1 FROM facts WHERE job = ? AND kind = ? AND key = x''",
                         {job, kind}) != 0;
    }
    receipts[i] =
        held ? jobcache_receipt{JOBCACHE_DROPPED} : offer(sql, job, entries, facts[i], guarded);
  }
  for (size_t i = 0; i < facts.size(); ++i) {
    if (plugin::is_stored(receipts[i])) announce_fact(sql, job, facts[i]);
  }
  return entries.put_off();
}

bool erase_job(Connection& sql, const jobcache_erasure& job) {
  const int64_t id =
      sql.integer("SELECT id FROM jobs WHERE space = ? AND name = ?", {job.space, view(job.job)});
  if (id == 0 ||
      sql.integer("SELECT 1 FROM facts WHERE job = ? AND time > ?", {id, job.newest}) != 0) {
    return false;
  }
  announce_vacancy(sql, job.space, view(job.job),
                   sql.integer("SELECT started FROM jobs WHERE id = ?", {id}));
  sql.run("DELETE FROM jobs WHERE space = ? AND name = ?", {job.space, view(job.job)});
  sql.run("DELETE FROM backlog WHERE job = ?", {id});
  sql.run("INSERT INTO erased (id) VALUES (?)", {id});
  return true;
}

bool has_erased(Connection& sql) { return sql.integer("SELECT 1 FROM erased LIMIT 1") != 0; }

// Deletes facts of a few erased jobs, as far as there is time. It goes through them side by side,
// since a minion's entries in `history` lie together.
void sweep(Connection& sql, Clock::time_point until) {
  std::vector<int64_t> jobs;
  std::string end = past_all_keys();
  for (Rows row = sql.query("SELECT id FROM erased ORDER BY id LIMIT ?", {kJobsAbreast});
       row.next();) {
    end = std::min(end, stride_end(sql, jobs.emplace_back(row.integer(0)), ""));
  }
  const bool last = end == past_all_keys();
  for (const int64_t job : jobs) {
    for (Rows row = sql.query("SELECT summary, payload, kind, key, time FROM facts "
                              "WHERE job = ? AND (kind, key) < (?, ?)",
                              {job, last ? INT64_MAX : int64_t{JOBCACHE_KIND_RETURN}, end});
         row.next();) {
      delete_blobs(sql, row);
      remove_entry(sql, job, row.integer(2), row.bytes(3), row.integer(4));
      sql.run("DELETE FROM facts WHERE job = ? AND kind = ? AND key = ?",
              {job, row.integer(2), row.bytes(3)});
      if (Clock::now() >= until) return;
    }
    if (last) sql.run("DELETE FROM erased WHERE id = ?", {job});
  }
}

// A few free pages are left for the next writes, which is cheaper than moving pages to fill them.
bool has_room_to_give(Connection& sql) {
  constexpr int kIncremental = 2;
  return sql.integer("PRAGMA freelist_count") * 32 > sql.integer("PRAGMA page_count") &&
         sql.integer("PRAGMA auto_vacuum") == kIncremental;
}

bool is_untidy(Connection& sql) {
  return has_erased(sql) || feed_is_long(sql) || has_room_to_give(sql);
}

}  // namespace

void put(Database& database, plugin::Call& call, std::span<const jobcache_fact> facts,
         std::span<jobcache_receipt> receipts) {
  Transaction transaction(database, Transaction::kWrite);
  int64_t put_off = 0;
  for (size_t first = 0, end = 0; first < facts.size(); first = end) {
    while (end < facts.size() && facts[end].space == facts[first].space &&
           view(facts[end].job) == view(facts[first].job)) {
      ++end;
    }
    put_off += put_job(database.sql(), facts.subspan(first, end - first),
                       receipts.subspan(first, end - first), call.guarded_kinds());
  }
  work_off_backlog(database.sql(), put_off);
  database.claim_room();
  transaction.commit();
}

void erase(Database& database, std::span<jobcache_erasure> jobs) {
  for (auto next = jobs.begin(); next != jobs.end();) {
    if (next != jobs.begin()) let_writers_in();
    in_a_slice(database, [&, first = next](Clock::time_point until) {
      next = first;
      do {
        next->erased = erase_job(database.sql(), *next);
      } while (++next != jobs.end() && Clock::now() < until);
    });
  }
}

bool tidy(Database& database) {
  Connection& sql = database.sql();
  if (!is_untidy(sql)) return false;
  let_writers_in();
  in_a_slice(database, [&](Clock::time_point until) {
    do {
      if (has_erased(sql)) {
        sweep(sql, until);
      } else if (feed_is_long(sql)) {
        shorten_feed(sql);
      } else if (has_room_to_give(sql)) {
        sql.run("PRAGMA incremental_vacuum(32)");
      } else {
        break;
      }
    } while (Clock::now() < until);
  });
  const bool more = is_untidy(sql);
  if (!more) database.shrink_log();  // The file gets shorter only at a checkpoint.
  return more;
}

}  // namespace jobcache::sqlite
