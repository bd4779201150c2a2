#include "connection.hpp"

#include <jobcache/files.hpp>
#include <new>

namespace jobcache::sqlite {
namespace {

using plugin::concat;

std::string uri_for(std::string_view path, std::string_view options) {
  std::string uri = "file://";
  for (const char letter : path) {
    if (letter == '%') {
      uri += "%25";
    } else if (letter == '?') {
      uri += "%3f";
    } else if (letter == '#') {
      uri += "%23";
    } else {
      uri += letter;
    }
  }
  return concat(uri, "?", options);
}

int bind(sqlite3_stmt* statement, int place, const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, place, *integer);
  }
  const auto bytes = std::get<std::string_view>(value);
  // A null pointer would bind NULL.
  return sqlite3_bind_blob64(statement, place, bytes.empty() ? "" : bytes.data(), bytes.size(),
                             SQLITE_STATIC);
}

}  // namespace

bool Rows::next() {
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) throw connection_.error(code);
  return code == SQLITE_ROW;
}

std::string_view Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  if (data != nullptr) return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  if (sqlite3_errcode(connection_.handle()) == SQLITE_NOMEM) throw std::bad_alloc();
  return "";
}

Value Rows::value(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_INTEGER) return integer(column);
  return bytes(column);
}

Connection::Connection(std::string path, std::string_view options) : path_(std::move(path)) {
  sqlite3* handle = nullptr;
  const int code =
      sqlite3_open_v2(uri_for(path_, options).c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) throw error(code);
  sqlite3_extended_result_codes(handle, 1);
  sqlite3_busy_handler(handle, wait_for_lock, this);
  // Root opens files that the master's user can write.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
}

// SQLite's own handler backs off to a tenth of a second between tries.
int Connection::wait_for_lock(void* connection, int tries) {
  auto& self = *static_cast<Connection*>(connection);
  const auto now = std::chrono::steady_clock::now();
  if (tries == 0) self.waiting_since_ = now;
  if (now - self.waiting_since_ >= self.patience_) return 0;
  const timespec pause{0, 500'000};
  nanosleep(&pause, nullptr);
  return 1;
}

sqlite3_stmt* Connection::prepared(const char* sql) {
  for (const auto& [text, statement] : statements_) {
    if (text == sql) return statement.get();
  }
  sqlite3_stmt* statement = nullptr;
  const int code =
      sqlite3_prepare_v3(handle(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr);
  if (code != SQLITE_OK) throw error(code);
  return statements_.emplace_back(sql, statement).second.get();
}

Rows Connection::query(const char* sql, Values values) {
  sqlite3_stmt* statement = prepared(sql);
  int place = 0;
  for (const Value& value : values) {
    if (const int code = bind(statement, ++place, value); code != SQLITE_OK) throw error(code);
  }
  return {*this, statement};
}

void Connection::run(const char* sql, Values values) {
  Rows rows = query(sql, values);
  while (rows.next()) {
  }
}

int64_t Connection::integer(const char* sql, Values values) {
  Rows rows = query(sql, values);
  return rows.next() ? rows.integer(0) : 0;
}

void Connection::script(const std::string& sql) {
  const int code = sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) throw error(code);
}

Error Connection::damage(std::string_view what) const {
  return {JOBCACHE_PLUGIN_FAILED,
          concat(path_, " is damaged: ", what, "; run `jobcache verify --repair`"), SQLITE_CORRUPT};
}

Error Connection::error(int code) const {
  const int last_errno = errno;
  const char* cause = sqlite3_errmsg(handle());
  const auto of_system = [&](std::string_view action, int number) {
    return Error(JOBCACHE_PLUGIN_FAILED, plugin::system_failure(action, path_, number).what(),
                 code);
  };
  switch (code & 0xff) {
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
      return {JOBCACHE_PLUGIN_UNAVAILABLE,
              concat("another process has kept ", path_, " locked for ", patience_.count(),
                     " ms; look for a stopped process or an open sqlite3 shell"),
              code};
    case SQLITE_FULL:
      return of_system("write", ENOSPC);
    case SQLITE_READONLY:
      return of_system("write", EACCES);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR: {
      // SQLite does not note the system's error when a commit fails.
      const int noted = sqlite3_system_errno(handle());
      if (noted == 0 && last_errno == 0) break;
      return of_system(code == SQLITE_IOERR_WRITE ? "write" : "use",
                       noted != 0 ? noted : last_errno);
    }
    case SQLITE_CORRUPT:
      return damage(cause);
    case SQLITE_NOTADB:
      return {JOBCACHE_PLUGIN_FAILED,
              concat(path_, " is not an SQLite database, or its header is damaged; correct the ",
                     "URL or restore a backup"),
              code};
    case SQLITE_TOOBIG:
      return {JOBCACHE_PLUGIN_REJECTED,
              concat("SQLite takes no value of more than ",
                     sqlite3_limit(handle(), SQLITE_LIMIT_LENGTH, -1), " bytes"),
              code};
    default:
      break;
  }
  return {JOBCACHE_PLUGIN_FAILED, concat("cannot use ", path_, ": ", cause), code};
}

}  // namespace jobcache::sqlite
