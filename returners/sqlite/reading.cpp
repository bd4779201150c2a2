#include <algorithm>
#include <map>

#include "facts.hpp"

namespace jobcache::sqlite {
namespace {

using plugin::Call;
using plugin::has_kind;
using plugin::view;
using Transaction = Database::Transaction;

// What yield() takes, of the job whose space, name, start and id are the first four values.
#define SELECT_FACTS                                                                              \
  "SELECT ?, ?, ?, kind, key, time, rank, digest, master, summary, payload FROM facts WHERE job " \
  "= ? "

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

// Runs `step`. Damage that it meets is reported as `loss`, and stops only that step.
template <class Step>
bool skipping_damage(Call& call, const jobcache_loss& loss, const Step& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (!error.is_damage()) throw;
    call.warn(error.what());
    call.lost(loss);
    return false;
  }
}

constexpr jobcache_loss kOfAnyJob{.known = JOBCACHE_KNOWN_SPACE, .space = JOBCACHE_SPACE_JOBS};

jobcache_loss loss_in(uint8_t space, std::string_view job) {
  return {.known = JOBCACHE_KNOWN_JOB, .space = space, .job = plugin::bytes(job)};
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

// False if damage ended the query. `last` is then the kind and key that it had got to.
bool yield_all(Connection& sql, Call& call, const jobcache_loss& of_job, const char* query,
               Connection::Values values, uint32_t payload_kinds,
               std::pair<int64_t, std::string>* last = nullptr) {
  return skipping_damage(call, of_job, [&] {
    for (Rows rows = sql.query(query, values); rows.next();) {
      jobcache_loss loss = of_job;
      loss.known = JOBCACHE_KNOWN_FACT;
      loss.kind = static_cast<uint8_t>(rows.integer(3));
      loss.key = plugin::bytes(rows.bytes(4));
      if (last != nullptr) last->first = loss.kind, last->second = view(loss.key);
      skipping_damage(call, loss, [&] { yield(sql, call, rows, payload_kinds); });
    }
  });
}

// Runs `usual`, or after damage `spare`, which gets the same from another table or index.
template <class Usual, class Spare>
auto either(Call& call, const Usual& usual, const Spare& spare) {
  try {
    return usual();
  } catch (const Error& error) {
    if (!error.is_damage()) throw;
    call.warn(error.what());
    return spare();
  }
}

// Its id and its start.
std::optional<std::pair<int64_t, int64_t>> find_job(Connection& sql, Call& call, uint8_t space,
                                                    std::string_view name) {
  const auto ask = [&](const char* query) -> std::optional<std::pair<int64_t, int64_t>> {
    Rows row = sql.query(query, {space, name});
    if (!row.next()) return std::nullopt;
    return std::pair(row.integer(0), row.integer(1));
  };
  return either(
      call, [&] { return ask("SELECT id, started FROM jobs WHERE space = ? AND name = ?"); },
      [&] {
        return ask(
            "SELECT id, (SELECT started FROM jobs INDEXED BY jobs_by_start WHERE space = ?1 AND "
            "+name = ?2) FROM jobs INDEXED BY jobs_by_id WHERE +space = ?1 AND +name = ?2");
      });
}

void read_job(Connection& sql, Call& call, const jobcache_read_query& query, std::string_view job) {
  const jobcache_loss loss = loss_in(query.space, job);
  std::optional<std::pair<int64_t, int64_t>> found;
  skipping_damage(call, loss, [&] { found = find_job(sql, call, query.space, job); });
  if (!found) return;
  const auto [id, started] = *found;
  for (uint8_t kind = 1; kind < 32; ++kind) {
    if (!has_kind(query.kinds, kind)) continue;
    for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
      yield_all(sql, call, loss, SELECT_FACTS "AND kind = ? AND key = ?",
                {query.space, job, started, id, kind, view(key)}, query.payload_kinds);
    }
    if (query.key_count > 0) continue;
    const uint8_t first = kind;
    while (has_kind(query.kinds, kind + 1)) ++kind;
    std::pair<int64_t, std::string> last(first - 1, "");
    if (yield_all(sql, call, loss, SELECT_FACTS "AND kind BETWEEN ? AND ? ORDER BY kind, key",
                  {query.space, job, started, id, first, kind}, query.payload_kinds, &last)) {
      continue;
    }
    // What lies behind a damaged page is reached from the other end.
    yield_all(
        sql, call, loss,
        SELECT_FACTS
        "AND kind BETWEEN ? AND ? AND (+kind, +key) > (?, ?) ORDER BY kind DESC, key DESC",
        {query.space, job, started, id, first, kind, last.first, std::string_view(last.second)},
        query.payload_kinds);
  }
}

// The least key of that kind that is not below `from`: one seek, however many facts lie between.
std::optional<std::string> key_from(Connection& sql, uint8_t kind, std::string_view from) {
  Rows row = sql.query("SELECT key FROM history WHERE kind = ? AND key >= ? ORDER BY key LIMIT 1",
                       {kind, from});
  if (!row.next()) return std::nullopt;
  if (row.bytes(0) < from) throw sql.damage("an index is out of order");
  return std::string(row.bytes(0));
}

// For each key, the time and job of some of its facts.
using Trail = std::vector<std::pair<int64_t, int64_t>>;
using Trails = std::map<std::string, Trail, std::less<>>;

// Adds the returns of the jobs in the backlog. `trails` has the keys that were asked for.
void add_waiting_returns(Connection& sql, const jobcache_history_query& query, Trails& trails) {
  constexpr size_t kMostKeysToSeek = 500;
#define SELECT_WAITING                                                              \
  "SELECT f.key, time, f.job FROM backlog b CROSS JOIN jobs INDEXED BY jobs_by_id " \
  "ON id = b.job CROSS JOIN facts f ON f.job = b.job WHERE space = 0 AND kind = 3 "
  if (query.key_count > 0 && query.key_count <= kMostKeysToSeek) {
    for (auto& [key, trail] : trails) {
      for (Rows row = sql.query(SELECT_WAITING "AND f.key = ?", {key}); row.next();) {
        trail.emplace_back(row.integer(1), row.integer(2));
      }
    }
    return;
  }
  auto next = trails.end();  // A job's keys come in order, and are mostly those of the job before.
  for (Rows row = sql.query(SELECT_WAITING); row.next();) {
    const std::string_view key = row.bytes(0);
    if (next == trails.end() || next->first != key) {
      next = query.key_count > 0 ? trails.find(key) : trails.try_emplace(std::string(key)).first;
    }
    if (next != trails.end()) (next++)->second.emplace_back(row.integer(1), row.integer(2));
  }
}

// Leaves `trail` with the key's latest facts.
void complete(Connection& sql, const jobcache_history_query& query, std::string_view key,
              Trail& trail) {
  const size_t limit = query.limit == 0 ? INT64_MAX : std::min<size_t>(query.limit, INT64_MAX);
  for (Rows row = sql.query(
           "SELECT time, job FROM history CROSS JOIN jobs INDEXED BY jobs_by_id ON id = job "
           "WHERE kind = ? AND key = ? AND space = 0 "
           "AND (kind <> 3 OR job NOT IN (SELECT job FROM backlog)) ORDER BY time DESC LIMIT ?",
           {query.kind, key, static_cast<int64_t>(limit)});
       row.next();) {
    trail.emplace_back(row.integer(0), row.integer(1));
  }
  std::ranges::sort(trail, std::greater());
  trail.resize(std::min(trail.size(), limit));
}

// Job by job, since keys mostly share their latest jobs, and a job's facts lie side by side.
void yield_trails(Connection& sql, Call& call, uint8_t kind, const Trails& trails) {
  std::vector<std::pair<int64_t, std::string_view>> facts;
  for (const auto& [key, trail] : trails) {
    for (const auto& [time, job] : trail) facts.emplace_back(job, key);
  }
  std::ranges::stable_sort(facts, {}, [](const auto& fact) { return fact.first; });
  std::optional<int64_t> named;
  std::string name;
  for (const auto& fact : facts) {
    skipping_damage(call, kOfAnyJob, [&] {
      if (named != fact.first) {
        Rows row =
            sql.query("SELECT name FROM jobs INDEXED BY jobs_by_id WHERE id = ?", {fact.first});
        if (!row.next()) return;
        name = row.bytes(0);
        named = fact.first;
      }
      yield_all(sql, call, loss_in(JOBCACHE_SPACE_JOBS, name),
                "SELECT 0, ?, 0, kind, key, time, rank, digest, master, summary FROM facts "
                "WHERE job = ? AND kind = ? AND key = ?",
                {std::string_view(name), fact.first, kind, fact.second}, 0);
    });
  }
}

}  // namespace

void read(Database& database, Call& call, const jobcache_read_query& query) {
  Transaction transaction(database, Transaction::kRead);
  for (const jobcache_bytes job : std::span(query.jobs, query.job_count)) {
    read_job(database.sql(), call, query, view(job));
  }
  transaction.commit();
}

void count_returns(Database& database, std::span<const jobcache_bytes> jobs,
                   std::span<int64_t> returns) {
  Transaction transaction(database, Transaction::kRead);
  for (size_t i = 0; i < jobs.size(); ++i) {
    try {
      returns[i] = database.sql().integer(
          "SELECT count(*) FROM jobs CROSS JOIN facts ON job = id "
          "WHERE space = 0 AND name = ? AND kind = 3",
          {view(jobs[i])});
    } catch (const Error& error) {
      if (!error.is_damage()) throw;  // Without a count, the host reads the job and meets the loss.
    }
  }
  transaction.commit();
}

void scan(Database& database, Call& call, const jobcache_scan_query& query) {
  Transaction transaction(database, Transaction::kRead);
  const auto ask = [&](const char* forward, const char* backward) {
    std::vector<std::pair<std::string, int64_t>> page;
    // To SQLite, a limit so large that it turns negative means none.
    for (Rows rows = database.sql().query(query.newest_first != 0 ? backward : forward,
                                          {query.space, query.after_started, view(query.after_job),
                                           static_cast<int64_t>(query.limit)});
         rows.next();) {
      page.emplace_back(rows.bytes(0), rows.integer(1));
    }
    return page;
  };
#define PAGES_BY(start)                                                                           \
  "SELECT name, started FROM jobs WHERE space = ? AND (" start ", name) > (?, ?) ORDER BY " start \
  ", name LIMIT ?",                                                                               \
      "SELECT name, started FROM jobs WHERE space = ? AND (" start                                \
      ", name) < (?, ?) ORDER BY " start " DESC, name DESC LIMIT ?"
  const auto by_index = [&] { return ask(PAGES_BY("started")); };
  const auto by_table = [&] { return ask(PAGES_BY("started + 0 * id")); };  // No index has both.
  for (const auto& [name, started] : either(call, by_index, by_table)) call.yield(name, started);
  transaction.commit();
}

void history(Database& database, Call& call, const jobcache_history_query& query) {
  Transaction transaction(database, Transaction::kRead);
  Connection& sql = database.sql();
  Trails trails;
  for (const jobcache_bytes key : std::span(query.keys, query.key_count)) {
    trails.try_emplace(std::string(view(key)));
  }
  if (query.kind == JOBCACHE_KIND_RETURN) {
    skipping_damage(call, kOfAnyJob, [&] { add_waiting_returns(sql, query, trails); });
  }
  if (query.key_count == 0) {
    skipping_damage(call, kOfAnyJob, [&] {
      for (auto key = key_from(sql, query.kind, ""); key;
           key = key_from(sql, query.kind, *key + '\0')) {
        trails.try_emplace(*key);
      }
    });
  }
  for (auto& of_key : trails) {
    skipping_damage(call, kOfAnyJob, [&] { complete(sql, query, of_key.first, of_key.second); });
  }
  yield_trails(sql, call, query.kind, trails);
  transaction.commit();
}

}  // namespace jobcache::sqlite
