// Imports the tables of Salt's pgjsonb, postgres and postgres_local_cache returners, from one
// read-only snapshot, a row at a time. The first two have the same columns.
#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "store/loader.hpp"
#include "transfer/python_literal.hpp"
#include "transfer/sources.hpp"

namespace jobcache {
namespace {

// libpq is loaded when needed, so that jobcache builds and starts where there is none. It comes by
// way of the postgres backend, which knows whether it is the system's or a bundled one.
class Libpq {
  template <class Function>
  Function* find(const char* name) const {
    void* found = dlsym(library_, name);
    if (found == nullptr)
      throw Error(Error::kInvalid, concat("libpq lacks ", name, "; upgrade it"));
    return reinterpret_cast<Function*>(found);
  }

  void* library_ = dlopen(load_plugin("postgres", {}).path.c_str(), RTLD_NOW);

 public:
  enum { kConnectionOk = 0, kCommandOk = 1, kTuplesOk = 2, kSingleTuple = 9 };
  using Words = const char* const*;

  void* (*connect)(Words, Words, int) = find<void*(Words, Words, int)>("PQconnectdbParams");
  int (*status)(void*) = find<int(void*)>("PQstatus");
  const char* (*error_message)(void*) = find<const char*(void*)>("PQerrorMessage");
  void (*finish)(void*) = find<void(void*)>("PQfinish");
  int (*send_query)(void*, const char*) = find<int(void*, const char*)>("PQsendQuery");
  int (*row_by_row)(void*) = find<int(void*)>("PQsetSingleRowMode");
  void* (*next_result)(void*) = find<void*(void*)>("PQgetResult");
  int (*result_status)(void*) = find<int(void*)>("PQresultStatus");
  const char* (*value)(void*, int, int) = find<const char*(void*, int, int)>("PQgetvalue");
  void (*clear)(void*) = find<void(void*)>("PQclear");
};

class SaltTables {
 public:
  SaltTables(const std::string& url, Importer& importer)
      : url_(url), importer_(importer), connection_(nullptr, pq_.finish) {
    const std::string seconds = concat(std::max<Duration>(importer.options().timeout / kSecond, 2));
    // libpq lets the URL, given as dbname, override only the keys before it.
    const char* const keys[] = {"connect_timeout", "keepalives_idle", "fallback_application_name",
                                "dbname",          "client_encoding", nullptr};
    const char* const values[] = {seconds.c_str(), "30",   "jobcache import",
                                  url.c_str(),     "UTF8", nullptr};
    connection_.reset(pq_.connect(keys, values, 1));
    if (pq_.status(connection_.get()) != Libpq::kConnectionOk) throw failure();
  }

  void import() {
    query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    query("SET LOCAL statement_timeout = 0");
    query("SET LOCAL idle_in_transaction_session_timeout = 0");
    bool any = false;
    // Under archive_jobs, pgjsonb moves old rows to tables of their own.
    for (const std::string suffix : {"_archive", ""}) {
      const std::string jids = "jids" + suffix;
      const std::string returns = "salt_returns" + suffix;
      const std::string events = "salt_events" + suffix;
      if (has(jids)) import_loads(jids, has(returns) ? returns : "");
      if (has(returns)) import_returns(returns, has(jids) ? jids : "");
      if (has(events)) import_events(events);
      any = any || has(jids) || has(returns) || has(events);
    }
    if (!any) {
      throw Error(Error::kInvalid,
                  concat(printable(without_password(url_)), " has none of Salt's tables (jids, ",
                         "salt_returns, salt_events); check the database and its search_path"));
    }
  }

 private:
  using Row = std::function<std::string_view(int)>;  // NULL is empty.

  Error failure() const {
    std::string cause = scrubbed(pq_.error_message(connection_.get()), url_);
    cause = cause.substr(0, cause.find('\n'));
    return {Error::kUnavailable, printable(concat(without_password(url_), ": ", cause))};
  }

  void query(const std::string& sql, const std::function<void(const Row&)>& each = {}) {
    if (pq_.send_query(connection_.get(), sql.c_str()) == 0) throw failure();
    pq_.row_by_row(connection_.get());
    while (void* next = pq_.next_result(connection_.get())) {
      const std::unique_ptr<void, void (*)(void*)> result(next, pq_.clear);
      const int status = pq_.result_status(next);
      if (status == Libpq::kSingleTuple) {
        each([&](int column) { return pq_.value(next, 0, column); });
      } else if (status != Libpq::kCommandOk && status != Libpq::kTuplesOk) {
        throw failure();
      }
    }
  }

  bool has(const std::string& table) {
    bool found = false;
    query(concat("SELECT to_regclass('", table, "')"),
          [&](const Row& row) { found = !row(0).empty(); });
    return found;
  }

  bool has(const std::string& table, std::string_view column) {
    bool found = false;
    query(concat("SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass('", table,
                 "') AND attname = '", column, "'"),
          [&](const Row& /*row*/) { found = true; });
    return found;
  }

  std::string time_column(const std::string& returns) {
    return has(returns, "added") ? "added" : "alter_time";
  }

  static std::string in_iso_form(std::string_view time) {
    return concat("to_char(", time, " AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')");
  }

  std::string parsed(std::string_view json) const {
    return from_json(json, JsonStyle::kPlain, importer_.options().limits.depth);
  }

  // postgres_local_cache keeps each field as Python's str() of it, but the arguments as JSON.
  static constexpr std::string_view kLoadColumns = "arg, fun, tgt, tgt_type, username, cmd, kwargs";
  std::string load_from_columns(const Row& row, int first) const {
    MapPacker load;
    load["jid"].text(row(0));
    if (row(first) != "null") load["arg"].raw(parsed(row(first)));
    int column = first;
    for (const std::string_view key : {"fun", "tgt", "tgt_type", "user", "cmd", "kwargs"}) {
      const std::string_view text = row(++column);
      if (text != "None") load[key].raw(from_python(text, importer_.options().limits.depth));
    }
    // A job that nobody published, such as a schedule's or a runner's, has its sender as its
    // target.
    const std::string_view target = row(first + 2);
    const std::string_view command = row(first + 5);
    if (command != "publish" && target != "None") load["id"].text(target);
    return load.take();
  }

  // For a row without the whole message. Its `return` is the result, or from postgres_local_cache a
  // map of the outcome and the result's str().
  std::string return_from_columns(const Row& row, int first) const {
    const std::string bytes = parsed(row(first + 1));
    const Value kept = Value::trusted(bytes);
    const Value result = kept["return"];
    MapPacker message;
    message["jid"].text(row(0));
    message["id"].text(row(1));
    const int64_t depth = importer_.options().limits.depth;
    message["fun"].raw(from_python(row(first), depth));
    message["return"].raw(result.is_text() ? from_python(result.text(), depth)
                                           : std::string((result ? result : kept).bytes()));
    if (result && kept["retcode"]) message["retcode"].value(kept["retcode"]);
    if (!row(first + 2).empty()) message["success"].boolean(row(first + 2) == "true");
    return message.take();
  }

  // A load has no time of its own. Its jid tells one, and else its first return does.
  void import_loads(const std::string& table, const std::string& returns) {
    const std::string firsts = returns.empty()
                                   ? "SELECT ''::text AS jid, NULL::timestamptz AS first"
                                   : concat("SELECT jid, min(", time_column(returns),
                                            ") AS first FROM ", returns, " GROUP BY 1");
    const bool whole = has(table, "load");
    const std::string sql =
        concat("SELECT jid, ", in_iso_form("first"), ", ", whole ? "load" : kLoadColumns, " FROM ",
               table, " LEFT JOIN (", firsts, ") firsts USING (jid)");
    query(sql, [&](const Row& row) {
      const std::string_view jid = row(0);
      if (jid == "req") return;  // Each of its returns is a job of its own.
      const Time first = parse_time(row(1)).value_or(importer_.now());
      const Stamp stamp{std::min(time_of_jid(jid).value_or(first), first), {}};
      const auto item = [&] { return concat("job ", in_quotes(jid), " in ", table); };
      importer_.attempt(item, [&] {
        importer_.add_load(jid, whole ? parsed(row(2)) : load_from_columns(row, 2), {}, stamp);
      });
    });
  }

  void import_returns(const std::string& table, const std::string& jids) {
    const std::string loads = jids.empty() ? "SELECT ''::text AS jid, 1 AS loaded"
                                           : "SELECT DISTINCT jid, 1 AS loaded FROM " + jids;
    const std::string_view whole = has(table, "full_ret") ? "full_ret" : "NULL";
    const std::string sql = concat("SELECT jid, id, ", whole, ", ", in_iso_form(time_column(table)),
                                   ", loaded, fun, CASE WHEN ", whole,
                                   " IS NULL THEN return END, lower(success::text) FROM ", table,
                                   " LEFT JOIN (", loads, ") loads USING (jid)");
    query(sql, [&](const Row& row) {
      const auto item = [&] {
        return concat("the return of ", in_quotes(row(1)), " for job ", in_quotes(row(0)), " in ",
                      table);
      };
      importer_.attempt(item, [&] {
        const std::string message = row(2).empty() ? return_from_columns(row, 5) : parsed(row(2));
        importer_.add_plain_return(Value::trusted(message), parse_time(row(3)), row(4).empty());
      });
    });
  }

  void import_events(const std::string& table) {
    const std::string sql =
        concat("SELECT id, tag, data, master_id, ", in_iso_form("alter_time"), " FROM ", table);
    query(sql, [&](const Row& row) {
      const auto item = [&] { return concat("event ", row(0), " in ", table); };
      importer_.attempt(item, [&] {
        const std::string data = parsed(row(2));
        importer_.add_plain_event(row(1), Value::trusted(data), parse_time(row(4)), row(3));
      });
    });
  }

  const Libpq pq_;
  const std::string& url_;
  Importer& importer_;
  std::unique_ptr<void, void (*)(void*)> connection_;
};

}  // namespace

void import_salt_tables(const std::string& url, Importer& importer) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    throw Error(Error::kInvalid, "name Salt's database by a URL: postgresql://user@host/salt");
  }
  SaltTables(url, importer).import();
}

}  // namespace jobcache
