#include "bench/workload/floors.hpp"

#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <sqlite3.h>

#include <jobcache/error.hpp>
#include <jobcache/url.hpp>

#include "base/text.hpp"

namespace jobcache::bench {
namespace {

template <auto kRelease>
struct Deleter {
  void operator()(auto* handle) const { kRelease(handle); }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<Handle, Deleter<kRelease>>;

std::array<std::string_view, 3> columns_of(const Delivery& each) {
  return {each.jid, each.minion, each.payload};
}

[[noreturn]] void fail_with(const std::string& message) { throw Error(Error::kFailed, message); }

// A locked append.
class FileFloor final : public Target {
 public:
  explicit FileFloor(const std::string& path)
      : file_(plugin::Folder(path, "", true).open("floor", O_WRONLY | O_CREAT | O_APPEND)) {}

  void save(std::span<const Delivery> returns) override {
    joined_.clear();
    if (returns.size() > 1) {
      for (const Delivery& each : returns) joined_ += each.payload;
    }
    const std::string& bytes = returns.size() > 1 ? joined_ : returns[0].payload;
    lock(F_WRLCK);
    if (::write(file_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
      throw plugin::system_failure("append to", "the floor's file");
    }
    lock(F_UNLCK);
  }

 private:
  void lock(short type) const {
    const struct flock range { .l_type = type, .l_len = 1 };
    if (fcntl(file_.get(), F_OFD_SETLKW, &range) != 0) {
      throw plugin::system_failure("lock", "the floor's file");
    }
  }

  plugin::Fd file_;
  std::string joined_;
};

// A prepared insert, with the backend's journal and durability.
class SqliteFloor final : public Target {
 public:
  explicit SqliteFloor(const std::string& path) {
    sqlite3* database = nullptr;
    const int opened = sqlite3_open(path.c_str(), &database);
    database_.reset(database);
    check(opened);
    sqlite3_busy_timeout(database, 60'000);
    run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;"
        "CREATE TABLE IF NOT EXISTS floor (jid, minion, payload)");
    sqlite3_stmt* insert = nullptr;
    check(sqlite3_prepare_v2(database, "INSERT INTO floor VALUES (?, ?, ?)", -1, &insert, nullptr));
    insert_.reset(insert);
  }

  void save(std::span<const Delivery> returns) override {
    if (returns.size() > 1) run("BEGIN IMMEDIATE");
    for (const Delivery& each : returns) {
      int column = 0;
      for (const std::string_view bytes : columns_of(each)) {
        sqlite3_bind_blob64(insert_.get(), ++column, bytes.data(), bytes.size(), SQLITE_STATIC);
      }
      sqlite3_step(insert_.get());
      check(sqlite3_reset(insert_.get()));
    }
    if (returns.size() > 1) run("COMMIT");
  }

 private:
  void check(int status) const {
    if (status == SQLITE_OK) return;
    throw Error(status == SQLITE_BUSY ? Error::kUnavailable : Error::kFailed,
                sqlite3_errmsg(database_.get()));
  }

  void run(const char* sql) const {
    check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr));
  }

  Owned<sqlite3, sqlite3_close> database_;
  Owned<sqlite3_stmt, sqlite3_finalize> insert_;
};

// A prepared insert of as many rows as a batch has.
class PostgresFloor final : public Target {
 public:
  explicit PostgresFloor(const std::string& url) : connection_(PQconnectdb(url.c_str())) {
    check(PQexec(connection_.get(),
                 "SET client_min_messages = warning; SELECT pg_advisory_xact_lock(1);"
                 "CREATE TABLE IF NOT EXISTS floor (jid bytea, minion bytea, payload bytea);"
                 "ALTER TABLE floor ALTER payload SET STORAGE EXTERNAL"));
  }

  void save(std::span<const Delivery> returns) override {
    if (binary_.size() != 3 * returns.size()) prepare(returns.size());
    values_.clear();
    sizes_.clear();
    for (const Delivery& each : returns) {
      for (const std::string_view bytes : columns_of(each)) {
        values_.push_back(bytes.data());
        sizes_.push_back(static_cast<int>(bytes.size()));
      }
    }
    check(PQexecPrepared(connection_.get(), name_.c_str(), static_cast<int>(values_.size()),
                         values_.data(), sizes_.data(), binary_.data(), 1));
  }

 private:
  void prepare(size_t rows) {
    std::string sql = "INSERT INTO floor VALUES ";
    for (size_t at = 0; at < 3 * rows; at += 3) {
      sql += concat(at == 0 ? "($" : ", ($", at + 1, ", $", at + 2, ", $", at + 3, ")");
    }
    name_ = concat("insert", rows);
    check(PQprepare(connection_.get(), name_.c_str(), sql.c_str(), 0, nullptr));
    binary_.assign(3 * rows, 1);
  }

  void check(PGresult* given) const {
    const Owned<PGresult, PQclear> result(given);
    if (PQresultStatus(given) != PGRES_COMMAND_OK) fail_with(PQerrorMessage(connection_.get()));
  }

  Owned<PGconn, PQfinish> connection_;
  std::string name_;
  std::vector<const char*> values_;
  std::vector<int> sizes_;
  std::vector<int> binary_;
};

// HSET; a batch is a pipeline.
class RedisFloor final : public Target {
 public:
  explicit RedisFloor(const std::string& address) {
    const size_t colon = address.rfind(':');
    const int port = colon == std::string::npos ? 6379 : std::atoi(&address[colon + 1]);
    context_.reset(redisConnect(address.substr(0, colon).c_str(), port));
    if (context_->err != 0) fail_with(context_->errstr);
  }

  void save(std::span<const Delivery> returns) override {
    for (const Delivery& each : returns) {
      const char* words[] = {"HSET", each.jid.data(), each.minion.data(), each.payload.data()};
      const size_t sizes[] = {4, each.jid.size(), each.minion.size(), each.payload.size()};
      redisAppendCommandArgv(context_.get(), 4, words, sizes);
    }
    for (size_t i = 0; i < returns.size(); ++i) {
      void* given = nullptr;
      if (redisGetReply(context_.get(), &given) != REDIS_OK) fail_with(context_->errstr);
      const Owned<redisReply, freeReplyObject> reply(static_cast<redisReply*>(given));
      if (reply->type == REDIS_REPLY_ERROR) fail_with(reply->str);
    }
  }

 private:
  Owned<redisContext, redisFree> context_;
};

}  // namespace

std::unique_ptr<Target> floor_target(const std::string& url) {
  const plugin::Url parts(url);
  if (parts.scheme == "file") return std::make_unique<FileFloor>(parts.path);
  if (parts.scheme == "sqlite") return std::make_unique<SqliteFloor>(parts.path);
  if (parts.scheme == "postgresql") return std::make_unique<PostgresFloor>(url);
  if (parts.scheme == "redis") return std::make_unique<RedisFloor>(parts.hosts);
  throw Error(Error::kInvalid, concat("there is no floor for ", in_quotes(parts.scheme)));
}

}  // namespace jobcache::bench
