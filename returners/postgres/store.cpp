// The plugin for postgresql:// and postgres:// URLs.
//
// A subquery with OFFSET 0 is not merged into the query around it. That fixes the order of the
// joins, so that rows stream and no plan rests on statistics that a burst of writes has outdated.
#include <algorithm>

#include "examine.hpp"
#include "put.hpp"

namespace jobcache::postgres {
namespace {

using plugin::Call;
using plugin::concat;
using plugin::view;

constexpr int64_t kFirstFormatWithFeed = 3;

// What fact_in() takes, but for the payload.
constexpr char kSelectFacts[] =
    "SELECT j.name, j.started, f.kind, f.key, f.time, f.rank, f.digest, f.master, f.summary, ";

jobcache_fact fact_in(const Row& row, uint8_t space) {
  return {.space = space,
          .kind = static_cast<uint8_t>(row.integer(2)),
          .job = plugin::bytes(row.bytes(0)),
          .key = plugin::bytes(row.bytes(3)),
          .rank = row.integer(5),
          .master = plugin::bytes(row.bytes(7)),
          .digest = static_cast<uint64_t>(row.integer(6)),
          .time = row.integer(4),
          .started = row.integer(1),
          .summary = plugin::bytes(row.bytes(8)),
          .payload = plugin::bytes(row.bytes(9))};
}

Array array_of(const jobcache_bytes* items, size_t count) {
  Array array(type_of<std::string_view>(), count);
  for (const jobcache_bytes item : std::span(items, count)) array.add(view(item));
  return array;
}

std::string list_of(uint32_t kinds) {
  std::string list;
  for (uint8_t kind = 1; kind < 32; ++kind) {
    if (plugin::has_kind(kinds, kind)) list += concat(list.empty() ? "" : ", ", kind);
  }
  return list;
}

// A condition on `kind`.
std::string is_among(uint32_t kinds) {
  const std::string list = list_of(kinds);
  return list.empty() ? "false" : concat("kind IN (", list, ")");
}

std::string limit_of(size_t limit) { return concat(" LIMIT ", std::min<size_t>(limit, INT64_MAX)); }

class Store {
 public:
  static constexpr bool kGuardsKinds = true;
  static constexpr bool kReportsLosses = true;
  static constexpr bool kReports = true;

  Store(Call& call, const jobcache_settings& settings) : database_(settings, call.timeout()) {}

  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts) {
    postgres::put(database_, call, facts, receipts);
  }

  void read(Call& call, const jobcache_read_query& query) {
    const Array jobs = array_of(query.jobs, query.job_count);
    const Array keys = array_of(query.keys, query.key_count);
    const bool by_key = query.key_count > 0;
    // Given a key and a list of kinds, the planner would pass over all of a job's facts.
    const std::string each_wanted = concat("unnest($2::bytea[]) wanted_key, unnest('{",
                                           list_of(query.kinds), "}'::smallint[]) wanted_kind, ");
    Statement statement{
        concat(kSelectFacts, "CASE WHEN ", is_among(query.payload_kinds), " THEN f.payload END ",
               "FROM unnest($1::bytea[]) wanted, LATERAL (SELECT * FROM jobcache.stored_jobs ",
               "WHERE name = wanted AND space = ", query.space, " OFFSET 0) j, ",
               by_key ? each_wanted : "",
               "LATERAL (SELECT * FROM jobcache.stored_facts WHERE job = j.id AND ",
               by_key ? "kind = wanted_kind AND key = wanted_key" : is_among(query.kinds),
               " OFFSET 0) f"),
        {jobs.bytes()}};
    if (by_key) statement.parameters.push_back(keys.bytes());
    statement.large_rows = query.payload_kinds != 0;
    database_.query(call, std::move(statement),
                    [&](const Row& row) { call.yield(fact_in(row, query.space)); });
  }

  void scan(Call& call, const jobcache_scan_query& query) {
    const char* past = query.newest_first != 0
                           ? "< ($1::bigint, $2::bytea) ORDER BY started DESC, name DESC"
                           : "> ($1::bigint, $2::bytea) ORDER BY started, name";
    database_.query(
        call,
        {concat("SELECT name, started FROM jobcache.stored_jobs WHERE space = ", query.space,
                " AND started >= 0 AND (started, name) ", past, limit_of(query.limit)),
         {big_endian(query.after_started), view(query.after_job)}},
        [&](const Row& row) { call.yield(row.bytes(0), row.integer(1)); });
  }

  void history(Call& call, const jobcache_history_query& query) {
    const std::string of_kind =
        concat("FROM jobcache.stored_facts WHERE kind = ", query.kind, " AND time >= 0");
    // With no keys given, hop from each to the next, however many facts lie between them.
    const std::string wanted =
        query.key_count > 0
            ? "SELECT unnest($1::bytea[])"
            : concat("(SELECT key ", of_kind,
                     " ORDER BY key LIMIT 1) UNION ALL SELECT (SELECT key ", of_kind,
                     " AND key > wanted_key ORDER BY key LIMIT 1) FROM wanted ",
                     "WHERE wanted_key IS NOT NULL");
    const Array keys = array_of(query.keys, query.key_count);
    Statement statement{
        concat("WITH RECURSIVE wanted (wanted_key) AS (", wanted, ") SELECT latest.* FROM wanted, ",
               "LATERAL (", kSelectFacts, "NULL::bytea FROM (SELECT * ", of_kind,
               " AND key = wanted_key ORDER BY time DESC OFFSET 0) f, LATERAL (SELECT * FROM ",
               "jobcache.stored_jobs WHERE id = f.job OFFSET 0) j WHERE j.space = 0",
               query.limit > 0 ? " ORDER BY f.time DESC" + limit_of(query.limit) : " OFFSET 0",
               ") latest")};
    if (query.key_count > 0) statement.parameters.push_back(keys.bytes());
    database_.query(call, std::move(statement),
                    [&](const Row& row) { call.yield(fact_in(row, JOBCACHE_SPACE_JOBS)); });
  }

  void count_returns(Call& call, std::span<const jobcache_bytes> jobs, std::span<int64_t> returns) {
    const Array names = array_of(jobs.data(), jobs.size());
    database_.query(
        call,
        {"SELECT place - 1, (SELECT count(*) FROM jobcache.stored_facts WHERE job = j.id "
         "AND kind = 3) FROM unnest($1::bytea[]) WITH ORDINALITY asked (wanted, place), "
         "LATERAL (SELECT id FROM jobcache.stored_jobs WHERE name = wanted AND space = 0 "
         "OFFSET 0) j",
         {names.bytes()}},
        [&](const Row& row) { returns[row.integer(0)] = row.integer(1); });
  }

  void erase(Call& call, std::span<jobcache_erasure> jobs) {
    database_.raise_format(call, kFirstFormatWithFeed);
    // Locks are taken in the order that puts take them.
    std::vector<jobcache_erasure*> sorted;
    for (jobcache_erasure& job : jobs) sorted.push_back(&job);
    std::sort(sorted.begin(), sorted.end(), [](const auto* a, const auto* b) {
      return std::pair(a->space, view(a->job)) < std::pair(b->space, view(b->job));
    });
    for (size_t done = 0; done < sorted.size();) {
      const size_t count = std::min(sorted.size() - done, kMostJobsAtOnce);
      Array spaces(type_of<int16_t>(), count);
      Array names(type_of<std::string_view>(), count);
      Array newest(type_of<int64_t>(), count);
      for (const jobcache_erasure* job : std::span(sorted).subspan(done, count)) {
        spaces.add(big_endian<int16_t>(job->space));
        names.add(view(job->job));
        newest.add(big_endian(job->newest));
      }
      database_.query(call,
                      {"SELECT * FROM jobcache.erase($1, $2, $3)",
                       {spaces.bytes(), names.bytes(), newest.bytes()}},
                      [&](const Row& row) { sorted.at(done++)->erased = row.integer(0) != 0; });
    }
  }

  void feed(Call& call, const jobcache_feed_query& query) {
    if (!has_newest_tables(call)) return call.cursor("", JOBCACHE_FEED_TOO_OLD);
    database_.query(
        call,
        {concat("SELECT * FROM jobcache.changes(encode($1::bytea, 'escape'), ",
                std::min<size_t>(query.limit, INT32_MAX), ")"),
         {view(query.cursor)}},
        [&](const Row& row) {
          if (row.bytes(1).empty()) {
            call.cursor(row.bytes(2), static_cast<jobcache_feed_end>(row.integer(4)));
          } else {
            call.change({static_cast<uint8_t>(row.integer(0)), static_cast<uint8_t>(row.integer(1)),
                         plugin::bytes(row.bytes(2)), plugin::bytes(row.bytes(3)), row.integer(4)});
          }
        });
  }

  void put_spare(Call& call, std::string_view name, std::string_view bytes) {
    Request request{{"DELETE FROM jobcache.spares WHERE name = $1::bytea", {name}}};
    if (!bytes.empty()) {
      request = {
          {"INSERT INTO jobcache.spares VALUES ($1::bytea, $2::bytea) "
           "ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes",
           {name, bytes}}};
    }
    database_.write(call, [&](Pipeline& pipeline) { pipeline.run(request); });
  }

  void read_spares(Call& call, std::string_view name) {
    if (!has_newest_tables(call)) return;
    Statement statement{"SELECT name, NULL::bytea FROM jobcache.spares"};
    if (!name.empty())
      statement = {"SELECT name, bytes FROM jobcache.spares WHERE name = $1::bytea", {name}};
    database_.query(call, std::move(statement),
                    [&](const Row& row) { call.spare(row.bytes(0), row.bytes(1)); });
  }

  bool tidy(Call& call) {
    database_.raise_format(call, kFirstFormatWithFeed);
    bool more = false;
    database_.query(call, {"SELECT jobcache.tidy()"},
                    [&](const Row& row) { more = row.integer(0) != 0; });
    return more;
  }

  void describe(Call& call, jobcache_about& about) {
    database_.query(call,
                    {"SELECT jobcache.bytes_in_use(), "
                     "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"},
                    [&](const Row& row) {
                      about.bytes = row.integer(0);
                      about.clock = row.integer(1);
                    });
    about.format = database_.format();
  }

  int64_t raise_format(Call& call, int64_t at_least) {
    return database_.raise_format(call, at_least);
  }

  void examine(Call& call, jobcache_examination examination) {
    postgres::examine(database_, call, examination);
  }

  static const char* schema() { return Database::schema(); }

 private:
  // Another process may have migrated the store since this one connected.
  bool has_newest_tables(Call& call) {
    if (database_.format() < kFirstFormatWithFeed) database_.raise_format(call, 0);
    return database_.format() >= kFirstFormatWithFeed;
  }

  Database database_;
};

}  // namespace
}  // namespace jobcache::postgres

JOBCACHE_PLUGIN(jobcache::postgres::Store, "keeps jobs in a PostgreSQL database that masters share")
