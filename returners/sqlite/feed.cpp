#include "feed.hpp"

#include <algorithm>

namespace jobcache::sqlite {
namespace {

constexpr int64_t kFirstFormatWithFeed = 3;

void announce(Connection& sql, int64_t space, int64_t job, int64_t kind, std::string_view key) {
  if (space == JOBCACHE_SPACE_NOTES) return;
  sql.run("INSERT OR FAIL INTO feed VALUES (NULL, random() >> 32, ?, ?, ?, ?)",
          {space, job, kind, key});
}

void yield_changes(Connection& sql, plugin::Call& call, const jobcache_feed_query& query) {
  std::string cursor(plugin::view(query.cursor));
  const int64_t after = sql.integer(
      "SELECT seq FROM feed WHERE seq = CAST(?1 AS INTEGER) AND seq || ' ' || stamp = "
      "CAST(?1 AS TEXT)",
      {cursor});
  if (after == 0) {
    Rows last = sql.query("SELECT seq || ' ' || stamp FROM feed ORDER BY seq DESC LIMIT 1");
    return call.cursor(last.next() ? last.bytes(0) : "", JOBCACHE_FEED_TOO_OLD);
  }
  const auto limit = static_cast<int64_t>(std::min<size_t>(query.limit, INT64_MAX));
  int64_t rows = 0;
  for (Rows row = sql.query("SELECT seq || ' ' || stamp, f.space, kind, job, key, name "
                            "FROM feed f LEFT JOIN jobs j ON kind <> 0 AND j.id = job "
                            "AND j.space = f.space WHERE seq > ? ORDER BY seq LIMIT ?",
                            {after, limit});
       row.next(); ++rows) {
    cursor = row.bytes(0);
    const auto space = static_cast<uint8_t>(row.integer(1));
    const auto kind = static_cast<uint8_t>(row.integer(2));
    const jobcache_bytes key = plugin::bytes(row.bytes(4));
    if (kind == 0) {
      call.change({.space = space, .job = key, .started = row.integer(3)});
    } else if (!row.is_null(5)) {  // Else the job has been erased, which a later row says.
      call.change({.space = space, .kind = kind, .job = plugin::bytes(row.bytes(5)), .key = key});
    }
  }
  call.cursor(cursor, rows == limit ? JOBCACHE_FEED_MORE : JOBCACHE_FEED_CAUGHT_UP);
}

// A row is a hundredth of a page, so this keeps the feed of a small store small too.
int64_t surplus_rows(Connection& sql) {
  const int64_t kept = std::min<int64_t>(1000 + sql.integer("PRAGMA page_count"), 10'000);
  return sql.integer("SELECT (SELECT max(seq) FROM feed) - (SELECT min(seq) FROM feed)") - kept;
}

}  // namespace

void feed(Database& database, plugin::Call& call, const jobcache_feed_query& query) {
  try {
    Database::Transaction transaction(database, Database::Transaction::kRead);
    if (database.sql().integer("PRAGMA user_version") < kFirstFormatWithFeed) {
      return call.cursor("", JOBCACHE_FEED_TOO_OLD);
    }
    yield_changes(database.sql(), call, query);
    transaction.commit();
  } catch (const Error& error) {
    if (!error.is_damage()) throw;
    call.cursor("", JOBCACHE_FEED_TOO_OLD);
  }
}

void announce_fact(Connection& sql, int64_t job, const jobcache_fact& fact) {
  announce(sql, fact.space, job, fact.kind, plugin::view(fact.key));
}

void announce_vacancy(Connection& sql, int64_t space, std::string_view job, int64_t started) {
  announce(sql, space, started, 0, job);
}

bool feed_is_long(Connection& sql) {
  return sql.integer("PRAGMA user_version") >= kFirstFormatWithFeed && surplus_rows(sql) >= 500;
}

void shorten_feed(Connection& sql) {
  sql.run("DELETE FROM feed WHERE seq < (SELECT min(seq) FROM feed) + 500");
}

}  // namespace jobcache::sqlite
