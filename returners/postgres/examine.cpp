#include "examine.hpp"

namespace jobcache::postgres {
namespace {

using plugin::Call;
using plugin::concat;

struct Risk {
  const char* condition;
  const char* finding;
  bool applies = true;
};

void examine_setup(Database& database, Call& call) {
  const Risk risks[] = {
      {"current_setting('fsync') = 'off'",
       "PostgreSQL runs with fsync off, so a power cut can destroy the database; turn it on"},
      {"current_setting('synchronous_commit') = 'off'",
       "PostgreSQL runs with synchronous_commit off, so its crash loses acknowledged returns; "
       "turn it on, or set jobcache.durability to power",
       !database.power_safe()},
      {"current_setting('synchronous_standby_names') = '' OR "
       "current_setting('synchronous_commit') = 'local'",
       "PostgreSQL waits for no standby, so a failover can lose acknowledged returns; set "
       "synchronous_standby_names, and synchronous_commit to on",
       names_several_hosts(database.url())},
      {"current_setting('autovacuum') = 'off' OR current_setting('track_counts') = 'off'",
       "PostgreSQL's autovacuum does not run, so the room of expired jobs is never used again; "
       "turn on autovacuum and track_counts"},
      {"current_setting('transaction_read_only') = 'on'",
       "PostgreSQL is a standby or read-only; name the primary in the URL, or every host"},
      {"EXISTS (SELECT FROM unnest('{stored_jobs,stored_facts,erased_jobs,feed}'::text[]) name, "
       "unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege "
       "WHERE NOT has_table_privilege(to_regclass('jobcache.' || name), privilege))",
       "the PostgreSQL role may not write jobcache's tables; run the grants at the top of what "
       "`jobcache schema postgres` prints"},
      {"current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII')",
       "the PostgreSQL database is not in UTF8, so its reporting views fail on text that it cannot "
       "hold; use a database made with ENCODING 'UTF8'"}};

  std::string sql;
  for (const Risk& risk : risks) sql += concat(sql.empty() ? "SELECT " : ", ", risk.condition);
  database.query(call, {sql}, [&](const Row& row) {
    int column = 0;
    for (const Risk& risk : risks) {
      if (row.integer(column++) != 0 && risk.applies) call.warn(risk.finding);
    }
  });
}

// Hops from job to job through the facts, a few thousand jobs a statement.
void find_orphans(Database& database, Call& call) {
  constexpr char kNextJobs[] =
      "WITH RECURSIVE hops (owner) AS (SELECT $1::bigint UNION ALL "
      "SELECT (SELECT min(job) FROM jobcache.stored_facts WHERE job > owner) FROM hops "
      "WHERE owner IS NOT NULL) "
      "SELECT owner, coalesce((SELECT true FROM jobcache.stored_jobs WHERE id = owner), "
      "(SELECT true FROM jobcache.erased_jobs WHERE id = owner)) "
      "FROM hops WHERE owner > $1 LIMIT 2000";
  int64_t orphans = 0;
  for (int64_t after = -1, last = 0; after != last;) {
    after = last;
    database.query(call, {kNextJobs, {big_endian(after)}}, [&](const Row& row) {
      last = row.integer(0);
      if (row.integer(1) == 0) ++orphans;
    });
  }
  if (orphans == 0) return;
  call.warn(concat("the facts of ", orphans, " jobs have lost their row in jobcache.stored_jobs; ",
                   "restore a backup, or let expiry delete them: INSERT INTO jobcache.erased_jobs ",
                   "SELECT job FROM jobcache.stored_facts EXCEPT SELECT id FROM ",
                   "jobcache.stored_jobs ON CONFLICT DO NOTHING"));
}

}  // namespace

void examine(Database& database, Call& call, jobcache_examination examination) {
  if (examination == JOBCACHE_EXAMINE_SETUP) {
    examine_setup(database, call);
  } else {
    find_orphans(database, call);
  }
}

}  // namespace jobcache::postgres
