// The store for @NAME@:///path/to/file: two tables in SQLite. Replace Statement, and adapt the SQL,
// for a database of your own.
#include <sqlite3.h>
#include <sys/stat.h>

#include <cerrno>
#include <jobcache/url.hpp>
#include <memory>

namespace {

using namespace jobcache::plugin;

// Names are any bytes, and order as bytes.
constexpr char kSchema[] = R"(
  CREATE TABLE IF NOT EXISTS jobs (space, job, started, PRIMARY KEY (space, job));
  CREATE INDEX IF NOT EXISTS jobs_by_start ON jobs (space, started, job);
  CREATE TABLE IF NOT EXISTS facts (space, job, kind, key, rank, master, digest, time, summary,
                                    payload, PRIMARY KEY (space, job, key, kind));
  PRAGMA user_version = 1;)";

// An error that proves nothing about the facts is UNAVAILABLE: the host keeps them and tries again.
void check(int code) {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  throw Failure(code == SQLITE_TOOBIG ? JOBCACHE_PLUGIN_REJECTED : JOBCACHE_PLUGIN_UNAVAILABLE,
                sqlite3_errstr(code));
}

class Statement {
 public:
  Statement(sqlite3* database, const char* sql, const auto&... values) {
    sqlite3_stmt* made = nullptr;
    check(sqlite3_prepare_v2(database, sql, -1, &made, nullptr));
    statement_.reset(made);
    (bind(values), ...);
  }

  bool step() {  // Whether there is a row.
    const int code = sqlite3_step(statement_.get());
    check(code);
    return code == SQLITE_ROW;
  }
  int64_t number(int column) const { return sqlite3_column_int64(statement_.get(), column); }
  jobcache_bytes blob(int column) const {
    return {static_cast<const char*>(sqlite3_column_blob(statement_.get(), column)),
            static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
  }

 private:
  void bind(int64_t value) { check(sqlite3_bind_int64(statement_.get(), ++bound_, value)); }
  void bind(jobcache_bytes value) {
    check(sqlite3_bind_blob64(statement_.get(), ++bound_, value.size > 0 ? value.data : "",
                              value.size, SQLITE_STATIC));
  }

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_{nullptr, sqlite3_finalize};
  int bound_ = 0;
};

class Store {
 public:
  static constexpr bool kGuardsKinds = true;

  Store(Call& call, const jobcache_settings& settings) {
    const std::string path = Url(settings.url).local_path();
    if (settings.may_create != 0) mknod(path.c_str(), S_IFREG | 0600, 0);  // Closed to others.
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE, nullptr);
    database_.reset(opened);
    if (settings.may_create == 0 && sqlite3_system_errno(opened) == ENOENT) {
      throw Failure(JOBCACHE_PLUGIN_ABSENT, path + " does not exist");
    }
    check(code);
    int64_t format = 0;
    transaction(call, "BEGIN", [&] {
      Statement row = sql("PRAGMA user_version");
      row.step();
      format = row.number(0);
    });
    if (format > 1) throw Failure(JOBCACHE_PLUGIN_FAILED, "the store is newer than this plugin");
    if (format == 0 && settings.may_create == 0) throw Failure(JOBCACHE_PLUGIN_ABSENT, "no store");
    if (settings.power_safe == 0) run("PRAGMA synchronous = OFF");
    if (format == 1) return;
    // Only for speed, so it may fail beside another process that creates the store.
    sqlite3_exec(opened, "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
    transaction(call, "BEGIN IMMEDIATE", [&] { run(kSchema); });
  }

  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts) {
    transaction(call, "BEGIN IMMEDIATE", [&] {
      for (size_t i = 0; i < facts.size(); ++i) receipts[i] = offer(facts[i], call.guarded_kinds());
    });
  }

  void read(Call& call, const jobcache_read_query& query) {
    const std::string select =
        "SELECT kind, key, rank, master, digest, time, started, summary, "
        "  CASE WHEN ? >> kind & 1 THEN payload END "
        "FROM facts JOIN jobs USING (space, job) WHERE space = ? AND job = ? AND ? >> kind & 1";
    const auto yield = [&](jobcache_bytes job, const std::string& text, const auto&... key) {
      Statement row = sql(text.c_str(), query.payload_kinds, query.space, job, query.kinds, key...);
      while (row.step()) {
        call.yield({.space = query.space,
                    .kind = static_cast<uint8_t>(row.number(0)),
                    .unless_kind = 0,
                    .job = job,
                    .key = row.blob(1),
                    .rank = row.number(2),
                    .master = row.blob(3),
                    .digest = static_cast<uint64_t>(row.number(4)),
                    .time = row.number(5),
                    .started = row.number(6),
                    .summary = row.blob(7),
                    .payload = row.blob(8),
                    .columns = nullptr});
      }
    };
    transaction(call, "BEGIN", [&] {
      for (const jobcache_bytes job : std::span(query.jobs, query.job_count)) {
        if (query.key_count == 0) yield(job, select);
        for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
          yield(job, select + " AND key = ?", key);
        }
      }
    });
  }

  void scan(Call& call, const jobcache_scan_query& query) {
    transaction(call, "BEGIN", [&] {
      Statement row =
          sql(query.newest_first != 0
                  ? "SELECT job, started FROM jobs WHERE space = ? AND (started, job) < (?, ?) "
                    "ORDER BY started DESC, job DESC LIMIT ?"
                  : "SELECT job, started FROM jobs WHERE space = ? AND (started, job) > (?, ?) "
                    "ORDER BY started, job LIMIT ?",
              query.space, query.after_started, query.after_job, query.limit);
      while (row.step()) call.yield(view(row.blob(0)), row.number(1));
    });
  }

  void erase(Call& call, std::span<jobcache_erasure> jobs) {
    transaction(call, "BEGIN IMMEDIATE", [&] {
      for (auto& [space, job, newest, erased] : jobs) {
        const char* newer = "SELECT 1 FROM facts WHERE space = ? AND job = ? AND time > ?";
        if (sql(newer, space, job, newest).step()) continue;
        sql("DELETE FROM facts WHERE space = ? AND job = ?", space, job).step();
        sql("DELETE FROM jobs WHERE space = ? AND job = ?", space, job).step();
        erased = sqlite3_changes(database_.get());
      }
    });
  }

 private:
  Statement sql(const char* text, const auto&... values) const {
    return Statement(database_.get(), text, values...);
  }

  void run(const char* text) const {
    check(sqlite3_exec(database_.get(), text, nullptr, nullptr, nullptr));
  }

  template <class Work>
  void transaction(Call& call, const char* begin, const Work& work) const {
    sqlite3_busy_timeout(database_.get(), static_cast<int>(call.timeout().count()));
    try {
      run(begin);
      work();
      run("COMMIT");
    } catch (...) {
      sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

  // All the merging that a store does.
  jobcache_receipt offer(const jobcache_fact& fact, uint32_t guarded_kinds) const {
    sql("INSERT INTO jobs VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET started = min(started, ?3)",
        fact.space, fact.job, fact.started)
        .step();
    const auto stored = [&](uint8_t kind, jobcache_bytes key) {
      return sql(
          "SELECT rank, master, digest FROM facts WHERE (space, job, kind, key) = (?, ?, ?, ?)",
          fact.space, fact.job, kind, key);
    };
    if (fact.unless_kind != 0 && stored(fact.unless_kind, {}).step())
      return {JOBCACHE_DROPPED, 0, 0};
    jobcache_receipt receipt{JOBCACHE_ADDED, 0, 0};
    if (Statement row = stored(fact.kind, fact.key); row.step()) {
      jobcache_fact incumbent{};
      incumbent.rank = row.number(0);
      incumbent.master = row.blob(1);
      incumbent.digest = row.number(2);
      receipt = contest(fact, incumbent, guarded_kinds);
    }
    if (receipt.verdict == JOBCACHE_KEPT) return receipt;
    sql("REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", fact.space, fact.job, fact.kind,
        fact.key, fact.rank, fact.master, fact.digest, fact.time, fact.summary, fact.payload)
        .step();
    return receipt;
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
};

}  // namespace

JOBCACHE_PLUGIN(Store, "keeps jobs in two tables")
