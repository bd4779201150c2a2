// A store's files, its format and its transactions.
#pragma once

#include <jobcache/files.hpp>
#include <optional>
#include <string>

#include "connection.hpp"

namespace jobcache::sqlite {

// An open store. For one thread at a time, and never across a fork.
//
// Every write and checkpoint happens under a lock on a file of our own. Up to SQLite 3.51.2 a
// checkpoint that races another process's write can lose commits, and the lock cannot be on the
// database, since closing any descriptor of that file drops SQLite's locks.
class Database {
 public:
  struct Settings {
    std::string path;
    std::string group;
    bool may_create;
    bool power_safe;
    bool read_only;
  };

  // Rolls back unless committed. Begins by checking the format, which a newer jobcache may have
  // changed since the store was opened. One that writes first migrates a store of an older format.
  class Transaction {
   public:
    enum Mode { kRead, kWrite };

    Transaction(Database& database, Mode mode);
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    ~Transaction() { roll_back(); }

    void commit();

   private:
    void roll_back();

    Database& database_;
    std::optional<plugin::ByteLock> lock_;
  };

  // Creates the store if need be.
  Database(const Settings& settings, std::chrono::milliseconds patience);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  static int64_t format();
  static const char* schema();
  int64_t stored_format();
  void migrate();  // To format().

  Connection& sql() { return *connection_; }
  const plugin::Folder& folder() const { return folder_; }
  const std::string& name() const { return name_; }
  int64_t bytes() const;

  // Whether to open the store afresh, say because one of its files was removed or replaced.
  bool is_stale();
  bool has_lost_log() const { return !log_id_.is_at(name_ + "-wal", folder_.fd()); }
  // Whether the disk had no room for the log's index. Then a store can only be read...
  bool lacks_room() const { return no_room_.has_value(); }
  // ... unless it is had alone, until it is closed.
  void take_alone();
  // Moves the log into the database and empties it, unless a reader is in the way.
  void shrink_log();
  // Likewise, but the log keeps its room for the next writes.
  void rewind_log();
  // Makes the database file large enough for the open transaction. The log can then always be
  // moved into it, and so a full disk leaves expiry the means to delete.
  void claim_room();

 private:
  std::optional<struct stat> about(std::string_view suffix) const;
  bool may_write(const std::string& name) const;
  bool has_log_files() const;
  bool has_log() const;
  void create_file(std::chrono::milliseconds patience);
  void create_log();
  void connect(std::string_view options, std::chrono::milliseconds patience, bool alone = false);
  plugin::ByteLock lock();
  void use_log();
  void checkpoint_if_due();
  void write_log_ahead() const;
  void empty_log(int mode);
  void reserve_log() const;
  bool must_keep_log() const;

  Settings settings_;
  std::string name_;
  plugin::Folder folder_;
  struct stat file_ {};
  plugin::FileId log_id_, index_id_, lock_id_;
  plugin::Fd lock_file_;
  bool unshared_ = false;         // Opened without the log's index, so blind to writers.
  std::optional<Error> no_room_;  // Why the store was opened for reading only.
  bool alone_ = false;
  int64_t page_size_ = 0;
  int log_pages_ = 0;
  int next_checkpoint_ = 0;
  std::optional<Connection> connection_;
};

}  // namespace jobcache::sqlite
