// The store for lmdb:///folder. Its readers, too, need write access to that folder.
//
//   'v'                       -> the format
//   'j' space job             -> the job's start
//   's' space start job       -> nothing: the order of a scan
//   'f' space job kind key    -> the rest of a fact
#include <lmdb.h>

#include <jobcache/files.hpp>
#include <jobcache/url.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace {

using namespace jobcache::plugin;
using std::string;
using std::string_view;

void check(int code) {
  if (code != 0) throw Failure(JOBCACHE_PLUGIN_FAILED, concat("LMDB: ", mdb_strerror(code)));
}

// Big-endian, so that numbers sort as their bytes do.
string number(uint64_t value) {
  string out;
  for (int shift = 56; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
  return out;
}
string field(string_view text) { return number(text.size()).append(text); }

// Takes back what number() and field() wrote.
struct Fields {
  string_view rest;
  string_view take(size_t size) {
    return std::exchange(rest, rest.substr(size)).substr(0, size);  // Throws if it is too short.
  }
  int64_t number() {
    uint64_t value = 0;
    for (const char byte : take(8)) value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(value);
  }
  string_view field() { return take(number()); }
};

// A transaction on an ordered map. LMDB's keys end at 511 bytes and jobcache's names do not, so
// each LMDB entry is a bucket: all that share those first bytes, which is nearly always just one.
class Table {
 public:
  Table(MDB_env* env, unsigned flags) {
    MDB_txn* txn = nullptr;
    check(mdb_txn_begin(env, nullptr, flags, &txn));
    txn_.reset(txn);
    check(mdb_dbi_open(txn, nullptr, 0, &dbi_));
  }
  void commit() { check(mdb_txn_commit(txn_.release())); }

  // Views last until the next set().
  std::optional<string_view> get(string_view key) const {
    const Bucket bucket = bucket_of(key);
    return bucket.contains(tail(key)) ? std::optional(bucket.at(tail(key))) : std::nullopt;
  }

  // Without a value, removes the key.
  void set(string_view key, std::optional<string_view> value) {
    Bucket bucket = bucket_of(key);
    bucket.erase(tail(key));
    if (value) bucket.emplace(tail(key), *value);
    string packed;
    for (const auto& [end, item] : bucket) packed += field(end) + field(item);
    MDB_val name = head(key), data{packed.size(), packed.data()};
    check(bucket.empty() ? mdb_del(txn_.get(), dbi_, &name, nullptr)
                         : mdb_put(txn_.get(), dbi_, &name, &data, 0));
  }

  // Calls visit(key, value) for the keys with `prefix` that lie past `from`, while it returns true.
  void walk(string_view prefix, string_view from, bool backward, const auto& visit) const {
    MDB_cursor* cursor = nullptr;
    check(mdb_cursor_open(txn_.get(), dbi_, &cursor));
    const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> owner(cursor, mdb_cursor_close);
    MDB_val name = head(from), data{};
    int code = mdb_cursor_get(cursor, &name, &data, MDB_SET_RANGE);  // 'v' sorts after any `from`.
    for (; code == 0; code = mdb_cursor_get(cursor, &name, &data, backward ? MDB_PREV : MDB_NEXT)) {
      const Bucket bucket = unpack(data);
      std::vector<std::pair<string_view, string_view>> entries(bucket.begin(), bucket.end());
      if (backward) std::reverse(entries.begin(), entries.end());
      for (const auto& [end, value] : entries) {
        const string key = concat(text(name), end);
        if (backward ? key.compare(from) >= 0 : key.compare(from) <= 0) continue;
        if (!key.starts_with(prefix) || !visit(key, value)) return;
      }
    }
    if (code != MDB_NOTFOUND) check(code);
  }

 private:
  using Bucket = std::map<string_view, string_view>;

  static string_view text(MDB_val val) { return {static_cast<char*>(val.mv_data), val.mv_size}; }
  static string_view tail(string_view key) { return key.substr(head(key).mv_size); }
  static MDB_val head(string_view key) {
    return {std::min<size_t>(key.size(), 511), const_cast<char*>(key.data())};
  }
  static Bucket unpack(MDB_val data) {
    Bucket bucket;
    for (Fields in{text(data)}; !in.rest.empty();) bucket.insert({in.field(), in.field()});
    return bucket;
  }
  Bucket bucket_of(string_view key) const {
    MDB_val name = head(key), data{};
    if (const int code = mdb_get(txn_.get(), dbi_, &name, &data); code != MDB_NOTFOUND) check(code);
    return unpack(data);
  }

  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> txn_{nullptr, mdb_txn_abort};
  MDB_dbi dbi_ = 0;
};

// The keys of one job.
struct Job {
  uint8_t space;
  string_view name;

  string start() const { return concat("j", space, name); }
  string place(int64_t started) const { return concat("s", space, number(started), name); }
  string facts() const { return concat("f", space, field(name)); }
  string fact(uint8_t kind, string_view key) const { return (facts() += char(kind)).append(key); }
};

string encode(const jobcache_fact& fact) {
  return concat(number(fact.rank), number(fact.digest), number(fact.time), field(view(fact.master)),
                field(view(fact.summary)), view(fact.payload));
}

jobcache_fact decode(string_view value) {
  Fields in{value};
  jobcache_fact fact{};
  fact.rank = in.number();
  fact.digest = in.number();
  fact.time = in.number();
  fact.master = bytes(in.field());
  fact.summary = bytes(in.field());
  fact.payload = bytes(in.rest);
  return fact;
}

// LMDB forbids a process to open one database twice, so its handles share the environment.
std::mutex environments_mutex;
std::map<std::pair<dev_t, ino_t>, std::weak_ptr<MDB_env>> environments;

class LmdbStore {
 public:
  LmdbStore(Call& call, const jobcache_settings& settings)
      : folder_(Url(settings.url).local_path(), settings.group, settings.may_create) {
    Url(settings.url).allow_only({});
    if (!settings.may_create && access(folder_.path_of("data.mdb").c_str(), F_OK) != 0) {
      throw Failure(JOBCACHE_PLUGIN_ABSENT, folder_.path() + " holds no store");
    }
    turn_ = folder_.open("turn", O_RDWR | O_CREAT);
    const ByteLock turn = take_turn(call);
    const std::lock_guard guard(environments_mutex);
    struct stat id {};
    check(fstat(turn_.get(), &id) == 0 ? 0 : errno);
    auto& shared = environments[{id.st_dev, id.st_ino}];
    if (!(env_ = shared.lock())) shared = env_ = open_environment(settings.power_safe);
  }

  ~LmdbStore() {
    const std::lock_guard guard(environments_mutex);
    env_.reset();
  }

  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts) {
    const ByteLock turn = take_turn(call);
    Table table(env_.get(), 0);
    for (size_t i = 0; i < facts.size(); ++i) {
      const jobcache_fact& fact = facts[i];
      const Job job{fact.space, view(fact.job)};
      if (const auto known = start_of(table, job); !known || fact.started < *known) {
        if (known) table.set(job.place(*known), std::nullopt);
        table.set(job.place(fact.started), "");
        table.set(job.start(), number(fact.started));
      }
      const string key = job.fact(fact.kind, view(fact.key));
      if (fact.unless_kind != 0 && table.get(job.fact(fact.unless_kind, ""))) {
        receipts[i].verdict = JOBCACHE_DROPPED;
        continue;
      }
      if (const auto stored = table.get(key)) receipts[i] = contest(fact, decode(*stored));
      if (receipts[i].verdict != JOBCACHE_KEPT) table.set(key, encode(fact));
    }
    table.commit();
  }

  void read(Call& call, const jobcache_read_query& query) {
    const Table table(env_.get(), MDB_RDONLY);
    for (const jobcache_bytes name : std::span(query.jobs, query.job_count)) {
      const Job job{query.space, view(name)};
      const string prefix = job.facts();
      const auto started = start_of(table, job);
      const auto yield = [&](string_view key, string_view value) {
        jobcache_fact fact = decode(value);
        fact.space = job.space;
        fact.job = name;
        fact.kind = key[prefix.size()];
        fact.key = bytes(key.substr(prefix.size() + 1));
        fact.started = started.value();
        if (!has_kind(query.payload_kinds, fact.kind)) fact.payload = {};
        if (has_kind(query.kinds, fact.kind)) call.yield(fact);
        return true;
      };
      if (query.key_count == 0) table.walk(prefix, prefix, false, yield);
      for (const jobcache_bytes wanted : std::span(query.keys, query.key_count)) {
        for (uint8_t kind = 1; kind < 32; ++kind) {
          if (!has_kind(query.kinds, kind)) continue;
          const string key = job.fact(kind, view(wanted));
          if (const auto value = table.get(key)) yield(key, *value);
        }
      }
    }
  }

  void scan(Call& call, const jobcache_scan_query& query) {
    if (query.newest_first && query.after_started < 0) return;
    const string prefix = concat("s", query.space);
    const Job after{query.space, view(query.after_job)};
    const string from = query.after_started < 0 ? prefix : after.place(query.after_started);
    size_t left = query.limit;
    const Table table(env_.get(), MDB_RDONLY);
    table.walk(prefix, from, query.newest_first, [&](string_view key, string_view) {
      Fields in{key.substr(prefix.size())};
      const int64_t started = in.number();
      call.yield(in.rest, started);
      return --left > 0;
    });
  }

  void erase(Call& call, std::span<jobcache_erasure> erasures) {
    const ByteLock turn = take_turn(call);
    check(mdb_reader_check(env_.get(), nullptr));  // A killed reader holds on to old pages.
    Table table(env_.get(), 0);
    for (jobcache_erasure& erasure : erasures) {
      const Job job{erasure.space, view(erasure.job)};
      const auto started = start_of(table, job);
      if (!started) continue;
      std::vector<string> keys = {job.start(), job.place(*started)};
      erasure.erased = 1;
      table.walk(job.facts(), job.facts(), false, [&](const string& key, string_view value) {
        keys.push_back(key);
        return erasure.erased = decode(value).time <= erasure.newest;
      });
      if (!erasure.erased) continue;
      for (const string& key : keys) table.set(key, std::nullopt);
    }
    table.commit();
  }

 private:
  static std::optional<int64_t> start_of(const Table& table, const Job& job) {
    const auto value = table.get(job.start());
    return value ? std::optional(Fields{*value}.number()) : std::nullopt;
  }

  // LMDB would wait for another writer for ever. This lock keeps to the call's deadline.
  ByteLock take_turn(Call& call) const {
    return ByteLock::take(turn_.get(), 0, ByteLock::kExclusive, call.timeout(), folder_.path());
  }

  std::shared_ptr<MDB_env> open_environment(bool power_safe) const {
    // Made by Folder, they get the right owner and group.
    for (const char* name : {"data.mdb", "lock.mdb"}) folder_.open(name, O_RDWR | O_CREAT);
    MDB_env* raw = nullptr;
    check(mdb_env_create(&raw));
    std::shared_ptr<MDB_env> env(raw, mdb_env_close);
    check(mdb_env_set_mapsize(raw, size_t{256} << 30));  // Address space, not memory or disk.
    check(mdb_env_open(raw, folder_.path().c_str(), MDB_NOTLS | (power_safe ? 0 : MDB_NOSYNC), 0));
    check(mdb_reader_check(raw, nullptr));
    Table table(raw, 0);
    if (!table.get("v")) table.set("v", "1");
    if (table.get("v") != "1") {
      throw Failure(JOBCACHE_PLUGIN_FAILED, "the store has a newer format; upgrade this plugin");
    }
    table.commit();
    return env;
  }

  Folder folder_;
  Fd turn_;
  std::shared_ptr<MDB_env> env_;
};

}  // namespace

JOBCACHE_PLUGIN(LmdbStore, "keeps jobs in an LMDB database")
