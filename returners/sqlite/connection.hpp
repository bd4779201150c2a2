// SQLite's C API with owners, kept statements and errors that name a cure.
#pragma once

#include <sqlite3.h>

#include <chrono>
#include <jobcache/plugin.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace jobcache::sqlite {

// A failure that SQLite reported.
class Error : public plugin::Failure {
 public:
  Error(jobcache_plugin_status status, const std::string& message, int code)
      : Failure(status, message), code_(code) {}

  int code() const { return code_; }  // SQLite's extended result code.
  bool is_lack_of_room() const { return code_ == SQLITE_FULL; }
  bool is_damage() const { return (code_ & 0xff) == SQLITE_CORRUPT; }

 private:
  int code_;
};

// An integer or a blob.
using Value = std::variant<int64_t, std::string_view>;

class Connection;

// One run of a statement. Bytes that it hands out are valid until the next row.
class Rows {
 public:
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows() { sqlite3_reset(statement_); }

  bool next();
  int64_t integer(int column) const { return sqlite3_column_int64(statement_, column); }
  bool is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }
  std::string_view bytes(int column) const;
  Value value(int column) const;

 private:
  friend class Connection;
  Rows(const Connection& connection, sqlite3_stmt* statement)
      : connection_(connection), statement_(statement) {}

  const Connection& connection_;
  sqlite3_stmt* statement_;
};

// For one thread at a time, and never across a fork. Everything throws Error.
class Connection {
 public:
  using Values = std::initializer_list<Value>;

  // `options` are SQLite's URI parameters.
  Connection(std::string path, std::string_view options);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // `sql` must be a literal: its address finds the prepared statement again. The bytes of `values`
  // are not copied, and must stay as they are while rows are read.
  Rows query(const char* sql, Values values = {});
  void run(const char* sql, Values values = {});
  // The first column of the first row, or 0 if there is none.
  int64_t integer(const char* sql, Values values = {});
  // Runs several statements, and keeps none.
  void script(const std::string& sql);

  // How long to wait for one of SQLite's own locks.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }
  std::chrono::milliseconds patience() const { return patience_; }

  sqlite3* handle() const { return handle_.get(); }
  Error error(int code) const;
  Error damage(std::string_view what) const;

 private:
  struct Release {
    void operator()(sqlite3* handle) const { sqlite3_close(handle); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  static int wait_for_lock(void* connection, int tries);
  sqlite3_stmt* prepared(const char* sql);

  std::string path_;
  std::chrono::milliseconds patience_{};
  std::chrono::steady_clock::time_point waiting_since_;
  std::unique_ptr<sqlite3, Release> handle_;
  std::vector<std::pair<const char*, std::unique_ptr<sqlite3_stmt, Release>>> statements_;
};

}  // namespace jobcache::sqlite
