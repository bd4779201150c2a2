#include "database.hpp"

#include <iterator>
#include <migrations.hpp>

namespace jobcache::sqlite {
namespace {

using plugin::concat;
using plugin::Failure;
using plugin::system_failure;

constexpr int64_t kApplicationId = 0x4a6f6263;  // "Jobc"

// Neither works inside a transaction, and the first does not work after the second.
constexpr char kFileSettings[] = "PRAGMA auto_vacuum = INCREMENTAL;\nPRAGMA journal_mode = WAL;\n";

// Writers wait while a checkpoint runs, and a larger one takes longer.
constexpr int kCheckpointPages = 2000;
constexpr int kPagesWrittenAhead = 400;
constexpr int64_t kLogBytes = int64_t{2} * kCheckpointPages * 4096;
constexpr std::chrono::milliseconds kWaitForReaders{20};
// Room that the log keeps even when it is empty, since deleting has to write too.
constexpr off_t kLogReserve = off_t{1} << 20;

std::string folder_of(const std::string& path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

Failure not_a_file(std::string_view path) {
  return {JOBCACHE_PLUGIN_INVALID,
          concat(path, " is a folder, a link or a device; name the database file itself, as in ",
                 "sqlite:///var/cache/jobcache/jobs.db")};
}

std::string name_of(const std::string& path) {
  if (path.ends_with('/')) throw not_a_file(path);
  return path.substr(path.rfind('/') + 1);
}

}  // namespace

int64_t Database::format() { return std::ssize(kEmbeddedFiles); }

const char* Database::schema() {
  static const std::string text = [] {
    std::string all = concat(kFileSettings, "BEGIN;\n");
    for (const auto& file : kEmbeddedFiles) all += concat("\n-- ", file.name, "\n", file.text);
    return all + "\nCOMMIT;\n";
  }();
  return text.c_str();
}

Database::Database(const Settings& settings, std::chrono::milliseconds patience)
    : settings_(settings),
      name_(name_of(settings.path)),
      folder_(folder_of(settings.path), settings.group, settings.may_create) {
  if (settings.may_create && !about("")) create_file(patience);
  const auto file = about("");
  if (!file) throw Failure(JOBCACHE_PLUGIN_ABSENT, concat(settings.path, " does not exist"));
  if (!S_ISREG(file->st_mode)) throw not_a_file(settings.path);
  file_ = *file;

  if (file_.st_size > 0 && !has_log_files()) {
    // Leave nothing beside a file that is not ours.
    connection_.emplace(settings.path, "immutable=1");
    stored_format();
  }
  const bool writable = !settings.read_only && may_write(name_) && may_write(".");
  if (writable) create_log();
  // A reader must not make the log's files, which the owner could then not write. While there are
  // none, the database is whole by itself.
  unshared_ = !has_log() && !writable;
  try {
    connect(unshared_ ? "immutable=1" : settings.read_only ? "mode=ro" : "", patience);
  } catch (const Error& error) {
    if (error.code() != SQLITE_IOERR_SHMSIZE && error.code() != SQLITE_IOERR_SHMOPEN) throw;
    // The disk has no room for the log's index. A reader can keep that in its own memory.
    no_room_ = error;
    connect("mode=ro&readonly_shm=1", patience);
  }

  const int64_t found = stored_format();
  log_id_ = plugin::FileId(folder_.fd(), (name_ + "-wal").c_str());
  index_id_ = plugin::FileId(folder_.fd(), (name_ + "-shm").c_str());
  if (found == 0 && !settings.may_create) {
    throw Failure(JOBCACHE_PLUGIN_ABSENT, concat(settings.path, " holds no job cache"));
  }
  if (found == 0) migrate();
}

// The last to close a database moves its log into it, and cuts the log to nothing.
Database::~Database() {
  if (!connection_ || settings_.read_only) return;
  try {
    const bool lost = has_lost_log();
    if (lost || must_keep_log()) {
      sqlite3_db_config(sql().handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    }
    if (lost) {
      // What a deleted log held can be saved, unless a new one has come to share its index.
      const auto held = lock();
      if (!about("-wal")) empty_log(SQLITE_CHECKPOINT_TRUNCATE);
    }
  } catch (const Failure&) {
    return;  // The next to open the store reports what is wrong with it.
  }
  connection_.reset();
  reserve_log();
}

void Database::take_alone() {
  connect("", sql().patience(), true);
  alone_ = true;
}

std::optional<struct stat> Database::about(std::string_view suffix) const {
  const std::string name = concat(name_, suffix);
  struct stat file {};
  if (fstatat(folder_.fd(), name.c_str(), &file, AT_SYMLINK_NOFOLLOW) == 0) return file;
  if (errno == ENOENT) return std::nullopt;
  throw system_failure("open", folder_.path_of(name));
}

bool Database::may_write(const std::string& name) const {
  return faccessat(folder_.fd(), name.c_str(), W_OK, AT_EACCESS) == 0;
}

bool Database::has_log_files() const { return about("-wal") || about("-shm"); }

bool Database::has_log() const {
  const auto log = about("-wal");
  return log && (log->st_size > 0 || about("-shm"));
}

void Database::create_file(std::chrono::milliseconds patience) {
  if (has_log_files()) {
    // They outlived their database, and processes that have yet to notice may still hold them.
    const plugin::Fd lock_file = folder_.open(name_ + "-lock", O_RDWR | O_CREAT);
    const auto held = plugin::ByteLock::take(lock_file.get(), 0, plugin::ByteLock::kExclusive,
                                             patience, settings_.path);
    if (about("")) return;
    for (const char* suffix : {"-wal", "-shm"}) unlinkat(folder_.fd(), (name_ + suffix).c_str(), 0);
  }
  if (!folder_.try_open(name_, O_RDWR | O_CREAT | O_EXCL) && errno != EEXIST) {
    throw system_failure("create", settings_.path);
  }
  fsync(folder_.fd());
}

// Left to SQLite, these would be root's for an instant and would miss the database's group. No
// descriptor is opened, since closing it would drop the locks of this process's other handles.
void Database::create_log() {
  for (const char* suffix : {"-wal", "-shm"}) {
    const std::string name = name_ + suffix;
    const plugin::AsOwner owner(folder_.fd());
    if (mknodat(folder_.fd(), name.c_str(), S_IFREG | (file_.st_mode & 0666), 0) != 0) continue;
    std::ignore =
        fchownat(folder_.fd(), name.c_str(), file_.st_uid, file_.st_gid, AT_SYMLINK_NOFOLLOW);
  }
}

void Database::connect(std::string_view options, std::chrono::milliseconds patience, bool alone) {
  connection_.emplace(settings_.path, options);
  sql().set_patience(patience);
  if (alone) sql().script("PRAGMA locking_mode = EXCLUSIVE");  // The index is then in memory.
  // The last to close would otherwise remove the log's files, which readers cannot make again.
  int keep = 1;
  sqlite3_file_control(sql().handle(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep);
  // Without a chunk size, SQLite ignores the hints of claim_room().
  int chunk = 4096;
  sqlite3_file_control(sql().handle(), "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
  // This takes the place of SQLite's automatic checkpoints.
  sqlite3_wal_hook(
      sql().handle(),
      [](void* database, sqlite3*, const char*, int pages) {
        auto& self = *static_cast<Database*>(database);
        if (pages < self.log_pages_) self.next_checkpoint_ = 0;
        if (pages / kPagesWrittenAhead > self.log_pages_ / kPagesWrittenAhead)
          self.write_log_ahead();
        self.log_pages_ = pages;
        return SQLITE_OK;
      },
      this);
  sql().script(concat("PRAGMA synchronous = ", settings_.power_safe ? "FULL" : "NORMAL",
                      "; PRAGMA journal_size_limit = ", kLogBytes,
                      "; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY"));
}

plugin::ByteLock Database::lock() {
  if (no_room_ && !alone_) throw Error(*no_room_);
  const bool first = !lock_file_;
  if (first) {
    if (!may_write(name_)) throw system_failure("write", settings_.path);
    lock_file_ = folder_.open(name_ + "-lock", O_RDWR | O_CREAT);
    lock_id_ = plugin::FileId(lock_file_.get());
    reserve_log();
    if (const auto file = about("-lock"); file && file->st_uid == 0 && file->st_nlink == 1) {
      std::ignore = fchown(lock_file_.get(), file_.st_uid, file_.st_gid);
    }
  }
  auto held = plugin::ByteLock::take(lock_file_.get(), 0, plugin::ByteLock::kExclusive,
                                     sql().patience(), settings_.path);
  if (first) use_log();
  return held;
}

// For a new file, and for one restored from a backup, which is not in WAL mode.
void Database::use_log() {
  const auto mode = [&] {
    Rows rows = sql().query("PRAGMA journal_mode");
    return std::string(rows.next() ? rows.bytes(0) : "");
  };
  const auto deadline = std::chrono::steady_clock::now() + sql().patience();
  while (mode() != "wal") {
    try {
      sql().script(kFileSettings);
      return;
    } catch (const Error& error) {
      // Beside another process that is opening the file, SQLite gives up without waiting.
      if (error.code() != SQLITE_BUSY || std::chrono::steady_clock::now() > deadline) throw;
      sqlite3_sleep(1);
    }
  }
}

int64_t Database::stored_format() {
  Rows rows = sql().query(
      "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_master) "
      "FROM pragma_user_version, pragma_application_id");
  rows.next();
  const int64_t found = rows.integer(0);
  if (found == 0 && rows.integer(2) == 0) return 0;
  if (found <= 0 || rows.integer(1) != kApplicationId) {
    throw Failure(JOBCACHE_PLUGIN_FAILED,
                  concat(settings_.path, " is another program's database; give jobcache a file ",
                         "of its own"));
  }
  if (found > format()) {
    throw Failure(JOBCACHE_PLUGIN_FAILED,
                  concat(settings_.path, " has format ", found, ", which is newer than format ",
                         format(), " of this jobcache; upgrade jobcache"));
  }
  return found;
}

void Database::migrate() { Transaction(*this, Transaction::kWrite).commit(); }

int64_t Database::bytes() const {
  int64_t total = 0;
  for (const char* suffix : {"", "-wal"}) {
    if (const auto file = about(suffix)) total += file->st_size;
  }
  return total;
}

bool Database::is_stale() {
  struct stat now {};
  if (unshared_ || no_room_ || stat(settings_.path.c_str(), &now) != 0) return true;
  file_.st_size = now.st_size;
  return now.st_ino != file_.st_ino || now.st_dev != file_.st_dev || has_lost_log() ||
         !index_id_.is_at(name_ + "-shm", folder_.fd()) ||
         (lock_file_ && !lock_id_.is_at(name_ + "-lock", folder_.fd()));
}

// The commit is already safe in the log, so a checkpoint that fails is only tried again later.
void Database::checkpoint_if_due() {
  if (log_pages_ < std::max(kCheckpointPages, next_checkpoint_)) return;
  next_checkpoint_ = log_pages_ + kCheckpointPages / 4;
  if (log_pages_ < 2 * kCheckpointPages) {
    sqlite3_wal_checkpoint(sql().handle(), nullptr);
  } else {
    empty_log(
        SQLITE_CHECKPOINT_TRUNCATE);  // Overlapping readers, or one huge write, have made it grow.
  }
}

// A checkpoint begins by waiting until the log is on the disk. This has most of it there by then.
void Database::write_log_ahead() const {
  if (const plugin::Fd log = folder_.try_open(name_ + "-wal", O_WRONLY)) {
    std::ignore = sync_file_range(log.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

void Database::empty_log(int mode) {
  const auto patience = sql().patience();
  sql().set_patience(kWaitForReaders);
  if (sqlite3_wal_checkpoint_v2(sql().handle(), nullptr, mode, nullptr, nullptr) == SQLITE_OK) {
    log_pages_ = next_checkpoint_ = 0;
  }
  sql().set_patience(patience);
  reserve_log();
}

// Whether cutting the log would give away the room that expiry needs.
bool Database::must_keep_log() const {
  const auto log = about("-wal");
  return log && log->st_size <= kLogBytes && plugin::disk_is_full(folder_.fd());
}

void Database::reserve_log() const {
  if (const plugin::Fd log = folder_.try_open(name_ + "-wal", O_WRONLY)) {
    std::ignore = fallocate(log.get(), FALLOC_FL_KEEP_SIZE, 0, kLogReserve);
  }
}

void Database::shrink_log() {
  const auto held = lock();
  empty_log(SQLITE_CHECKPOINT_RESTART);  // This may shorten the database, and so make room.
  if (!must_keep_log()) empty_log(SQLITE_CHECKPOINT_TRUNCATE);
}

void Database::rewind_log() {
  const auto held = lock();
  empty_log(SQLITE_CHECKPOINT_RESTART);
}

void Database::claim_room() {
  if (page_size_ == 0) page_size_ = sql().integer("PRAGMA page_size");
  const int64_t needed = sql().integer("PRAGMA page_count") * page_size_;
  if (needed <= file_.st_size) return;
  sqlite3_int64 size = needed + std::min<int64_t>(needed / 64, kLogReserve);
  if (sqlite3_file_control(sql().handle(), "main", SQLITE_FCNTL_SIZE_HINT, &size) != SQLITE_OK) {
    throw sql().error(SQLITE_FULL);
  }
}

Database::Transaction::Transaction(Database& database, Mode mode) : database_(database) {
  if (mode == kWrite) lock_.emplace(database.lock());
  database.sql().run(mode == kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  try {
    if (database.sql().integer("PRAGMA user_version") == format()) return;
    for (int64_t done = database.stored_format(); mode == kWrite && done < format(); ++done) {
      database.sql().script(kEmbeddedFiles[done].text.data());
    }
  } catch (...) {
    roll_back();
    throw;
  }
}

void Database::Transaction::commit() {
  // A reader has nothing to keep, and COMMIT would fail after damage that it has passed over.
  database_.sql().run(lock_ ? "COMMIT" : "ROLLBACK");
  if (lock_) database_.checkpoint_if_due();
  lock_.reset();
  if (database_.unshared_ && database_.has_log()) {
    throw Failure(JOBCACHE_PLUGIN_UNAVAILABLE, concat("a writer opened ", database_.settings_.path,
                                                      " while it was read; try again"));
  }
}

void Database::Transaction::roll_back() {
  sqlite3* handle = database_.sql().handle();
  if (sqlite3_get_autocommit(handle) != 0) return;
  sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace jobcache::sqlite
