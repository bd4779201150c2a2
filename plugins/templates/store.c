/* The store for @NAME@:///path/to/file: two tables in SQLite. Replace the functions up to finish(),
 * and adapt the SQL, for a database of your own. */
#include <errno.h>
#include <jobcache/plugin.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

/* Names are any bytes, and order as bytes. */
static const char kSchema[] =
    "CREATE TABLE IF NOT EXISTS jobs (space, job, started, PRIMARY KEY (space, job));"
    "CREATE INDEX IF NOT EXISTS jobs_by_start ON jobs (space, started, job);"
    "CREATE TABLE IF NOT EXISTS facts (space, job, kind, key, rank, master, digest, time, summary,"
    "                                  payload, PRIMARY KEY (space, job, key, kind));"
    "PRAGMA user_version = 1";

/* One transaction. After its first error it does nothing more, so only finish() has to check. */
struct work {
  sqlite3* database;
  sqlite3_stmt* row;
  int error;
};

static void note(struct work* work, int code) {
  if (work->error == 0 && code != SQLITE_ROW && code != SQLITE_DONE) work->error = code;
}

static void run(struct work* work, const char* sql) {
  if (work->error == 0) note(work, sqlite3_exec(work->database, sql, NULL, NULL, NULL));
}

static struct work begin(void* database, const jobcache_call* call, const char* sql) {
  struct work work = {database, NULL, 0};
  sqlite3_busy_timeout(database, (int)call->timeout_ms);
  run(&work, sql);
  return work;
}

/* Whether there is another row. */
static int next(struct work* work) {
  const int code = work->error == 0 ? sqlite3_step(work->row) : SQLITE_DONE;
  note(work, code);
  return code == SQLITE_ROW;
}

/* Whether there is a first row. `types` has a letter for each value: i for an int, n for an int64_t
 * and b for a jobcache_bytes. */
static int query(struct work* work, const char* sql, const char* types, ...) {
  sqlite3_finalize(work->row);
  note(work, sqlite3_prepare_v2(work->database, sql, -1, &work->row, NULL));
  va_list values;
  va_start(values, types);
  for (int i = 0; work->error == 0 && types[i] != '\0'; ++i) {
    if (types[i] == 'b') {
      const jobcache_bytes value = va_arg(values, jobcache_bytes);
      note(work, sqlite3_bind_blob64(work->row, i + 1, value.size > 0 ? value.data : "", value.size,
                                     SQLITE_STATIC));
    } else {
      const int64_t value = types[i] == 'i' ? va_arg(values, int) : va_arg(values, int64_t);
      note(work, sqlite3_bind_int64(work->row, i + 1, value));
    }
  }
  va_end(values);
  return next(work);
}

static int64_t number(const struct work* work, int column) {
  return sqlite3_column_int64(work->row, column);
}

static jobcache_bytes blob(const struct work* work, int column) {
  const char* data = sqlite3_column_blob(work->row, column);
  return (jobcache_bytes){data != NULL ? data : "", sqlite3_column_bytes(work->row, column)};
}

/* An error that proves nothing about the facts is UNAVAILABLE: the host keeps them and tries again.
 */
static int finish(struct work* work, jobcache_call* call) {
  sqlite3_finalize(work->row);
  run(work, "COMMIT");
  if (work->error == 0) return JOBCACHE_PLUGIN_OK;
  sqlite3_exec(work->database, "ROLLBACK", NULL, NULL, NULL);
  call->fail(call, sqlite3_errstr(work->error));
  return work->error == SQLITE_TOOBIG ? JOBCACHE_PLUGIN_REJECTED : JOBCACHE_PLUGIN_UNAVAILABLE;
}

static int refuse(jobcache_call* call, int status, const char* message) {
  call->fail(call, message);
  return status;
}

static int set_up(sqlite3* database, jobcache_call* call, const jobcache_settings* settings) {
  struct work work =
      begin(database, call, settings->power_safe ? "BEGIN" : "PRAGMA synchronous = OFF; BEGIN");
  const int64_t format = query(&work, "PRAGMA user_version", "") ? number(&work, 0) : 0;
  const int status = finish(&work, call);
  if (status != JOBCACHE_PLUGIN_OK || format == 1) return status;
  if (format > 1)
    return refuse(call, JOBCACHE_PLUGIN_FAILED, "the store is newer than this plugin");
  if (!settings->may_create) return refuse(call, JOBCACHE_PLUGIN_ABSENT, "there is no store");
  /* Only for speed, so it may fail beside another process that creates the store. */
  sqlite3_exec(database, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
  work = begin(database, call, "BEGIN IMMEDIATE");
  run(&work, kSchema);
  return finish(&work, call);
}

static int store_open(jobcache_call* call, const jobcache_settings* settings, void** store) {
  const char* path = strstr(settings->url, "://") + 3;
  if (path[0] != '/') return refuse(call, JOBCACHE_PLUGIN_INVALID, "the path must be absolute");
  if (settings->may_create) mknod(path, S_IFREG | 0600, 0); /* Closed to others. */
  sqlite3* database = NULL;
  int status = JOBCACHE_PLUGIN_UNAVAILABLE;
  if (sqlite3_open_v2(path, &database, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK) {
    status = set_up(database, call, settings);
  } else {
    if (!settings->may_create && sqlite3_system_errno(database) == ENOENT)
      status = JOBCACHE_PLUGIN_ABSENT;
    call->fail(call, sqlite3_errmsg(database));
  }
  if (status != JOBCACHE_PLUGIN_OK) sqlite3_close(database);
  *store = database;
  return status;
}

static void store_close(void* store) { sqlite3_close(store); }

static int outranks(const jobcache_fact* fact, int64_t rank, jobcache_bytes master,
                    uint64_t digest) {
  if (fact->rank != rank) return fact->rank < rank;
  const size_t size = fact->master.size;
  const int order = memcmp(fact->master.data, master.data, size < master.size ? size : master.size);
  if (order != 0) return order < 0;
  return size != master.size ? size < master.size : fact->digest < digest;
}

/* All the merging that a store does. */
static jobcache_receipt offer(struct work* work, const jobcache_fact* fact,
                              uint32_t guarded_kinds) {
  static const char kStored[] =
      "SELECT rank, master, digest FROM facts WHERE (space, job, kind, key) = (?, ?, ?, ?)";
  query(work,
        "INSERT INTO jobs VALUES (?, ?, ?3) ON CONFLICT DO UPDATE SET started = min(started, ?3)",
        "ibn", fact->space, fact->job, fact->started);
  if (fact->unless_kind != 0 && query(work, kStored, "ibib", fact->space, fact->job,
                                      fact->unless_kind, (jobcache_bytes){"", 0})) {
    return (jobcache_receipt){JOBCACHE_DROPPED, 0, 0};
  }
  jobcache_receipt receipt = {JOBCACHE_ADDED, 0, 0};
  if (query(work, kStored, "ibib", fact->space, fact->job, fact->kind, fact->key)) {
    receipt = (jobcache_receipt){JOBCACHE_KEPT, number(work, 0), number(work, 2)};
    const int guarded = (guarded_kinds & JOBCACHE_KIND_BIT(fact->kind)) != 0;
    if (guarded && fact->digest != receipt.digest) return receipt;
    if (!outranks(fact, receipt.rank, blob(work, 1), receipt.digest)) return receipt;
    receipt.verdict = JOBCACHE_REPLACED;
  }
  query(work, "REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", "ibibnbnnbb", fact->space,
        fact->job, fact->kind, fact->key, fact->rank, fact->master, (int64_t)fact->digest,
        fact->time, fact->summary, fact->payload);
  return receipt;
}

static int store_put(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count,
                     jobcache_receipt* receipts) {
  struct work work = begin(store, call, "BEGIN IMMEDIATE");
  for (size_t i = 0; i < count; ++i) receipts[i] = offer(&work, &facts[i], call->guarded_kinds);
  return finish(&work, call);
}

#define SELECT_FACTS                                                 \
  "SELECT kind, key, rank, master, digest, time, started, summary, " \
  "  CASE WHEN ? >> kind & 1 THEN payload END "                      \
  "FROM facts JOIN jobs USING (space, job) WHERE space = ? AND job = ? AND ? >> kind & 1"

/* Without a key, reads all of the job. */
static void read_job(struct work* work, jobcache_call* call, const jobcache_read_query* asked,
                     jobcache_bytes job, const jobcache_bytes* key) {
  for (int found = query(work, key != NULL ? SELECT_FACTS " AND key = ?" : SELECT_FACTS,
                         key != NULL ? "nibnb" : "nibn", (int64_t)asked->payload_kinds,
                         asked->space, job, (int64_t)asked->kinds, key != NULL ? *key : job);
       found; found = next(work)) {
    const jobcache_fact fact = {.space = asked->space,
                                .kind = (uint8_t)number(work, 0),
                                .job = job,
                                .key = blob(work, 1),
                                .rank = number(work, 2),
                                .master = blob(work, 3),
                                .digest = number(work, 4),
                                .time = number(work, 5),
                                .started = number(work, 6),
                                .summary = blob(work, 7),
                                .payload = blob(work, 8)};
    call->fact(call, &fact);
  }
}

static int store_read(void* store, jobcache_call* call, const jobcache_read_query* asked) {
  struct work work = begin(store, call, "BEGIN");
  for (size_t i = 0; i < asked->job_count; ++i) {
    if (asked->key_count == 0) read_job(&work, call, asked, asked->jobs[i], NULL);
    for (size_t j = 0; j < asked->key_count; ++j) {
      read_job(&work, call, asked, asked->jobs[i], &asked->keys[j]);
    }
  }
  return finish(&work, call);
}

static int store_scan(void* store, jobcache_call* call, const jobcache_scan_query* asked) {
  struct work work = begin(store, call, "BEGIN");
  const char* sql =
      asked->newest_first
          ? "SELECT job, started FROM jobs WHERE space = ? AND (started, job) < (?, ?) "
            "ORDER BY started DESC, job DESC LIMIT ?"
          : "SELECT job, started FROM jobs WHERE space = ? AND (started, job) > (?, ?) "
            "ORDER BY started, job LIMIT ?";
  for (int found = query(&work, sql, "inbn", asked->space, asked->after_started, asked->after_job,
                         (int64_t)asked->limit);
       found; found = next(&work)) {
    call->job(call, blob(&work, 0), number(&work, 1));
  }
  return finish(&work, call);
}

static int store_erase(void* store, jobcache_call* call, jobcache_erasure* jobs, size_t count) {
  struct work work = begin(store, call, "BEGIN IMMEDIATE");
  for (jobcache_erasure* job = jobs; job < jobs + count; ++job) {
    const char* newer = "SELECT 1 FROM facts WHERE space = ? AND job = ? AND time > ?";
    if (query(&work, newer, "ibn", job->space, job->job, job->newest)) continue;
    query(&work, "DELETE FROM facts WHERE space = ? AND job = ?", "ib", job->space, job->job);
    query(&work, "DELETE FROM jobs WHERE space = ? AND job = ?", "ib", job->space, job->job);
    job->erased = sqlite3_changes(store);
  }
  return finish(&work, call);
}

const jobcache_plugin* jobcache_plugin_entry(void) {
  static const jobcache_plugin plugin = {
      .struct_size = sizeof plugin,
      .abi_version = JOBCACHE_ABI_VERSION,
      .description = "keeps jobs in two tables",
      .open = store_open,
      .close = store_close,
      .put = store_put,
      .read = store_read,
      .scan = store_scan,
      .erase = store_erase,
      .guards_kinds = 1,
  };
  return &plugin;
}
