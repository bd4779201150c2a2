#include "examine.hpp"

#include "history.hpp"

namespace jobcache::sqlite {
namespace {

using plugin::Call;
using plugin::concat;
using Transaction = Database::Transaction;

void examine_setup(Database& database, Call& call) {
  const std::string path = database.folder().path_of(database.name());
  if (const auto kind = plugin::network_filesystem(database.folder().fd()); !kind.empty()) {
    call.warn(concat(path, " is on a network filesystem (", kind, "), where SQLite can corrupt ",
                     "it; move it to a local disk, or use the file, postgres or redis backend"));
  }
  struct stat file {};
  if (stat(path.c_str(), &file) == 0 && (file.st_mode & S_IRWXO) != 0) {
    call.warn(concat(path, " is open to every user; run chmod o= ", path, "*"));
  }
  if (database.sql().integer("PRAGMA auto_vacuum") == 0) {
    call.warn(concat(path, " cannot give room back; stop the master and run sqlite3 ", path,
                     " 'PRAGMA auto_vacuum = INCREMENTAL; VACUUM'"));
  }
}

std::vector<std::string> find_damage(Database& database) {
  std::vector<std::string> found;
  Connection& sql = database.sql();
  const auto count = [&](const char* query, std::string_view what) {
    if (const int64_t rows = sql.integer(query)) found.push_back(concat(rows, " ", what));
  };
  try {
    Transaction transaction(database, Transaction::kRead);
    for (Rows rows = sql.query("PRAGMA integrity_check(20)"); rows.next();) {
      std::string line(rows.bytes(0));
      std::replace(line.begin(), line.end(), '\n', ' ');
      if (line != "ok") found.push_back(std::move(line));
    }
    count(
        "SELECT count(*) FROM facts "
        "WHERE job NOT IN (SELECT id FROM jobs) AND job NOT IN (SELECT id FROM erased)",
        "facts belong to no job");
    count(
        "SELECT count(*) FROM facts "
        "WHERE (typeof(summary) = 'integer' AND summary NOT IN (SELECT id FROM blobs)) "
        "OR (typeof(payload) = 'integer' AND payload NOT IN (SELECT id FROM blobs))",
        "facts have lost their summary or payload");
    count(
        "SELECT count(*) FROM facts f WHERE kind BETWEEN 2 AND 3 "
        "AND NOT EXISTS (SELECT 1 FROM history "
        "WHERE (kind, key, time, job) = (f.kind, f.key, f.time, f.job)) "
        "AND NOT EXISTS (SELECT 1 FROM backlog WHERE job = f.job AND f.kind = 3 AND key <= f.key) "
        "AND job NOT IN (SELECT id FROM erased)",
        "facts are missing from the index by minion");
    count(
        "SELECT count(*) FROM history h WHERE NOT EXISTS (SELECT 1 FROM facts "
        "WHERE (job, kind, key, time) = (h.job, h.kind, h.key, h.time))",
        "entries of the index by minion lead to no fact");
    transaction.commit();
  } catch (const Error& error) {
    if (!error.is_damage()) throw;
    found.emplace_back("some of its pages cannot be read");
  }
  return found;
}

// False if the damage is in the way.
bool rebuild_indexes(Database& database) {
  try {
    Transaction transaction(database, Transaction::kWrite);
    database.sql().script("REINDEX jobs_by_id; REINDEX jobs_by_start");
    rebuild_history(database.sql());
    transaction.commit();
    return true;
  } catch (const Error& error) {
    if (!error.is_damage() && (error.code() & 0xff) != SQLITE_CONSTRAINT) throw;
    return false;
  }
}

}  // namespace

void examine(Database& database, Call& call, jobcache_examination examination) {
  if (examination == JOBCACHE_EXAMINE_SETUP) return examine_setup(database, call);

  const std::string path = database.folder().path_of(database.name());
  std::vector<std::string> damage = find_damage(database);
  std::string_view cure = "run `jobcache verify --repair`";
  if (examination == JOBCACHE_EXAMINE_REPAIR && !damage.empty()) {
    if (rebuild_indexes(database)) damage = find_damage(database);
    if (damage.empty()) call.warn(concat("rebuilt the damaged indexes of ", path));
    cure = "copy what is readable into a new store with `jobcache import`";
  }
  for (const std::string& what : damage) call.warn(concat(path, " is damaged: ", what, "; ", cure));
}

}  // namespace jobcache::sqlite
