#include "database.hpp"

#include <iterator>
#include <migrations.hpp>
#include <utility>

namespace jobcache::postgres {
namespace {

using plugin::concat;
using plugin::Failure;

constexpr char kSchemaStart[] =
    R"(-- Creates or migrates jobcache's schema, and does nothing if it is up to date.
-- If the masters' role is not the one that runs this, follow it with:
--
--   GRANT USAGE ON SCHEMA jobcache TO the_role;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA jobcache TO the_role;

DO $migration$
DECLARE
  stored_format integer := 0;
BEGIN
PERFORM pg_advisory_xact_lock(1248813667, 0);  -- One at a time.
IF EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
           WHERE n.nspname = 'jobcache' AND p.proname = 'format') THEN
  stored_format := jobcache.format();
END IF;
)";

constexpr int64_t kNewestFormat = std::ssize(kEmbeddedFiles);
constexpr std::string_view kNotPermitted = "42501";

// libpq's buffers never shrink, so a connection that carried more than this is not kept.
constexpr size_t kMostKeptBytes = size_t{32} << 20;

// Expressions that apply our settings, to the session or else to the transaction.
std::string settings(bool for_session, std::chrono::milliseconds timeout) {
  const std::pair<const char*, std::string> values[] = {
      // Every plan is made once and walks an index, whatever the statistics say.
      {"plan_cache_mode", "force_generic_plan"},
      {"enable_seqscan", "off"},
      {"enable_bitmapscan", "off"},
      {"enable_memoize", "off"},  // It would copy every row, for a job that is asked for once.
      {"jit", "off"},
      // A put has to see what was committed while it waited for its lock.
      {"default_transaction_isolation", "read committed"},
      // The server does not notice that we have given up and gone while it waits for a lock.
      {"lock_timeout", concat(std::min<int64_t>(2 * timeout.count(), INT32_MAX))}};
  std::string sql;
  for (const auto& [name, value] : values) {
    sql += concat(sql.empty() ? "" : " || ", "set_config('", name, "', '", value, "', ",
                  for_session ? "false" : "true", ")");
  }
  return sql;
}

}  // namespace

const char* Database::schema() {
  static const std::string text = [] {
    std::string all = kSchemaStart;
    int number = 0;
    for (const auto& file : kEmbeddedFiles) {
      all += concat("\nIF stored_format < ", ++number, " THEN  -- ", file.name, "\n\n", file.text,
                    "\nEND IF;\n");
    }
    return all + "END $migration$;\n";
  }();
  return text.c_str();
}

Database::Database(const jobcache_settings& settings, std::chrono::milliseconds timeout)
    : url_(settings.url),
      may_create_(settings.may_create != 0),
      read_only_(plugin::is_read_only(settings)),
      power_safe_(settings.power_safe != 0) {
  Deadline deadline(timeout);
  reconnect(deadline);
}

// Learns what the connection leads to, and returns the store's format: 0 if there is no store.
int64_t Database::greet(Deadline& deadline) {
  // A pooler hands out process ids of its own making. Without one, the session is ours to set.
  const std::string sql =
      concat("SELECT to_regtype('jobcache.offer')::oid, CASE WHEN pg_backend_pid() = ",
             PQbackendPID(connection_.get()), " THEN ", settings(true, deadline.timeout()),
             " END IS NULL, current_setting('transaction_isolation') <> 'read committed'");
  bool repeatable = false;
  Pipeline pipeline(connection_.get(), deadline);
  pipeline.run({{sql}}, [&](const Row& row) {
    offer_type_ = static_cast<Oid>(row.integer(0));
    pooled_ = row.integer(1) != 0;
    repeatable = row.integer(2) != 0;
  });
  if (pooled_ && repeatable) {
    throw Failure(
        JOBCACHE_PLUGIN_UNAVAILABLE,
        concat("behind a pooler, jobcache needs its role set up: ALTER ROLE ",
               PQuser(connection_.get()), " SET default_transaction_isolation = 'read committed'"));
  }
  int64_t found = 0;
  if (offer_type_ != 0) {
    pipeline.run({{"SELECT jobcache.format()"}}, [&](const Row& row) { found = row.integer(0); });
  }
  return found;
}

void Database::reconnect(Deadline& deadline) {
  connection_ = connect(url_, read_only_, deadline);
  prepared_ = false;
  const auto name = [this] {
    return concat("database ", PQdb(connection_.get()), " of ", server_name(connection_.get()));
  };
  int64_t found = greet(deadline);
  if (found == 0 && !may_create_) {
    throw Failure(JOBCACHE_PLUGIN_ABSENT, concat(name(), " holds no job cache"));
  }
  if (found == 0) {
    Pipeline(connection_.get(), deadline).run({{schema()}});
    found = greet(deadline);
  }
  format_ = found;
  if (found > kNewestFormat) {
    throw Failure(JOBCACHE_PLUGIN_FAILED,
                  concat(name(), " has format ", found, ", which is newer than format ",
                         kNewestFormat, " of this jobcache; upgrade jobcache"));
  }
}

int64_t Database::raise_format(plugin::Call& call, int64_t at_least) {
  if (at_least > 0) {
    write(call, [](Pipeline& /*pipeline*/) {});
  } else {
    query(call, {"SELECT 1"}, [](const Row& /*row*/) {});  // Connects anew if it has changed.
  }
  return format_;
}

void Database::migrate(Pipeline& pipeline) {
  try {
    pipeline.run({{schema()}});
  } catch (const Error& error) {
    if (error.state() != kNotPermitted) throw;
    throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE,
                  concat("the role ", PQuser(connection_.get()), " may not bring the store at ",
                         server_name(connection_.get()), " from format ", format_, " to ",
                         kNewestFormat, "; run `jobcache --url URL upgrade` with the URL of the ",
                         "role that owns its tables"));
  }
  format_ = kNewestFormat;
}

void Database::retrying(plugin::Call& call, const bool& too_late,
                        const std::function<void(Pipeline&)>& step) {
  Deadline deadline(call.timeout());
  for (bool kept = connection_ != nullptr;; kept = false) {
    try {
      if (!connection_) reconnect(deadline);
      Pipeline pipeline(connection_.get(), deadline);
      step(pipeline);
      if (pipeline.largest_statement() > kMostKeptBytes) connection_.reset();
      return;
    } catch (const Error& error) {
      connection_.reset();
      if (!kept || too_late || !error.is_worth_a_retry()) throw;
    } catch (...) {
      connection_.reset();
      throw;
    }
  }
}

void Database::query(plugin::Call& call, Statement statement, const RowReader& read_row) {
  Request request{std::move(statement)};
  bool seen_a_row = false;
  retrying(call, seen_a_row, [&](Pipeline& pipeline) {
    request.preamble = concat("SELECT jobcache.require_format(", format(), ")",
                              pooled_ ? ", " + settings(false, call.timeout()) : "");
    pipeline.run(request, [&](const Row& row) {
      seen_a_row = true;
      read_row(row);
    });
  });
}

void Database::write(plugin::Call& call, const std::function<void(Pipeline&)>& step) {
  retrying(call, false, [&](Pipeline& pipeline) {
    if (format_ < kNewestFormat) migrate(pipeline);
    step(pipeline);
  });
}

Request Database::put_request(plugin::Call& call, Statement put) {
  if (pooled_) return {std::move(put), "SELECT " + settings(false, call.timeout())};
  put.prepared_as = "offer";
  return {std::move(put), "", !std::exchange(prepared_, true)};
}

}  // namespace jobcache::postgres
