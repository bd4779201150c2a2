#include "facts.hpp"

namespace jobcache::sqlite {
namespace {

using plugin::Call;
using plugin::has_kind;
using plugin::view;
using Transaction = Database::Transaction;

// What yield() takes. CROSS JOIN fixes the order of the tables.
#define SELECT_FACTS \
  "SELECT space, name, started, kind, key, time, rank, digest, master, summary, payload "

// A summary or payload, from its fact's row or from `blobs`.
class Content {
 public:
  Content(Connection& sql, const Value& value) {
    if (const auto* bytes = std::get_if<std::string_view>(&value)) {
      bytes_ = *bytes;
      return;
    }
    // Copied by way of a handle: a query would hold a second copy until it is next run.
    sqlite3_blob* opened = nullptr;
    const int code = sqlite3_blob_open(sql.handle(), "main", "blobs", "bytes",
                                       std::get<int64_t>(value), 0, &opened);
    const std::unique_ptr<sqlite3_blob, decltype(&sqlite3_blob_close)> blob(opened,
                                                                            sqlite3_blob_close);
    if (code == SQLITE_ERROR) throw sql.damage("a fact has lost its summary or payload");
    if (code != SQLITE_OK) throw sql.error(code);
    const int size = sqlite3_blob_bytes(opened);
    copy_.reset(new char[size]);
    if (const int read = sqlite3_blob_read(opened, copy_.get(), size, 0)) throw sql.error(read);
    bytes_ = {copy_.get(), static_cast<size_t>(size)};
  }

  jobcache_bytes bytes() const { return plugin::bytes(bytes_); }

 private:
  std::unique_ptr<char[]> copy_;
  std::string_view bytes_;
};

// Runs `step`. Damage that it meets is reported and stops only that step.
template <class Step>
void skipping_damage(Call& call, const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    if (!error.is_damage()) throw;
    call.warn(error.what());
  }
}

void yield(Connection& sql, Call& call, const Rows& row, uint32_t payload_kinds) {
  const auto kind = static_cast<uint8_t>(row.integer(3));
  const Content summary(sql, row.value(9));
  const Content payload(sql, has_kind(payload_kinds, kind) ? row.value(10) : std::string_view(""));
  call.yield({.space = static_cast<uint8_t>(row.integer(0)),
              .kind = kind,
              .job = plugin::bytes(row.bytes(1)),
              .key = plugin::bytes(row.bytes(4)),
              .rank = row.integer(6),
              .master = plugin::bytes(row.bytes(8)),
              .digest = static_cast<uint64_t>(row.integer(7)),
              .time = row.integer(5),
              .started = row.integer(2),
              .summary = summary.bytes(),
              .payload = payload.bytes()});
}

void yield_all(Connection& sql, Call& call, const char* query, Connection::Values values,
               uint32_t payload_kinds) {
  skipping_damage(call, [&] {
    for (Rows rows = sql.query(query, values); rows.next();) {
      skipping_damage(call, [&] { yield(sql, call, rows, payload_kinds); });
    }
  });
}

void read_job(Connection& sql, Call& call, const jobcache_read_query& query, std::string_view job) {
  for (uint8_t kind = 1; kind < 32; ++kind) {
    if (!has_kind(query.kinds, kind)) continue;
    for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
      yield_all(sql, call,
                SELECT_FACTS
                "FROM jobs CROSS JOIN facts ON job = id "
                "WHERE space = ? AND name = ? AND kind = ? AND key = ?",
                {query.space, job, kind, view(key)}, query.payload_kinds);
    }
    if (query.key_count > 0) continue;
    const uint8_t first = kind;
    while (has_kind(query.kinds, kind + 1)) ++kind;
    yield_all(sql, call,
              SELECT_FACTS
              "FROM jobs CROSS JOIN facts ON job = id "
              "WHERE space = ? AND name = ? AND kind BETWEEN ? AND ?",
              {query.space, job, first, kind}, query.payload_kinds);
  }
}

// The least key of that kind that is not below `from`: one seek, however many facts lie between.
std::optional<std::string> key_from(Connection& sql, uint8_t kind, std::string_view from) {
  Rows row = sql.query(
      "SELECT key FROM facts INDEXED BY facts_by_key "
      "WHERE kind = ? AND kind BETWEEN 2 AND 3 AND key >= ? ORDER BY key LIMIT 1",
      {kind, from});
  if (!row.next()) return std::nullopt;
  if (row.bytes(0) < from) throw sql.damage("an index is out of order");
  return std::string(row.bytes(0));
}

}  // namespace

void read(Database& database, Call& call, const jobcache_read_query& query) {
  Transaction transaction(database, Transaction::kRead);
  for (const jobcache_bytes job : std::span(query.jobs, query.job_count)) {
    read_job(database.sql(), call, query, view(job));
  }
  transaction.commit();
}

void scan(Database& database, Call& call, const jobcache_scan_query& query) {
  Transaction transaction(database, Transaction::kRead);
  const char* page = query.newest_first != 0
                         ? "SELECT name, started FROM jobs WHERE space = ? AND (started, name) < "
                           "(?, ?) ORDER BY started DESC, name DESC LIMIT ?"
                         : "SELECT name, started FROM jobs WHERE space = ? AND (started, name) > "
                           "(?, ?) ORDER BY started, name LIMIT ?";
  // To SQLite, a limit so large that it turns negative means none.
  for (Rows rows =
           database.sql().query(page, {query.space, query.after_started, view(query.after_job),
                                       static_cast<int64_t>(query.limit)});
       rows.next();) {
    call.yield(rows.bytes(0), rows.integer(1));
  }
  transaction.commit();
}

void history(Database& database, Call& call, const jobcache_history_query& query) {
  Transaction transaction(database, Transaction::kRead);
  Connection& sql = database.sql();
  const int64_t limit = query.limit == 0 ? -1 : static_cast<int64_t>(query.limit);
  const auto yield_latest = [&](std::string_view key) {
    yield_all(
        sql, call,
        SELECT_FACTS
        "FROM facts INDEXED BY facts_by_key CROSS JOIN jobs INDEXED BY jobs_by_id ON id = job "
        "WHERE kind = ? AND kind BETWEEN 2 AND 3 AND key = ? AND space = 0 "
        "ORDER BY time DESC LIMIT ?",
        {query.kind, key, limit}, 0);
  };
  for (const jobcache_bytes key : std::span(query.keys, query.key_count)) yield_latest(view(key));
  if (query.key_count == 0) {
    for (auto key = key_from(sql, query.kind, ""); key;
         key = key_from(sql, query.kind, *key + '\0')) {
      yield_latest(*key);
    }
  }
  transaction.commit();
}

}  // namespace jobcache::sqlite
