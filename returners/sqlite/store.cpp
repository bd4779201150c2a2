// The plugin for sqlite:///folder/jobs.db.
#include <jobcache/url.hpp>

#include "examine.hpp"
#include "facts.hpp"
#include "feed.hpp"

namespace jobcache::sqlite {
namespace {

using plugin::Call;

constexpr int64_t kFirstFormatWithSpares = 3;

std::string path_in(const char* text) {
  const plugin::Url url(text);
  url.allow_only({});
  return url.local_path();
}

class Store {
 public:
  static constexpr bool kGuardsKinds = true;
  static constexpr bool kReportsLosses = true;

  Store(Call& call, const jobcache_settings& settings)
      : settings_{path_in(settings.url), settings.group, settings.may_create != 0,
                  settings.power_safe != 0, plugin::is_read_only(settings)} {
    use(call, [](Database&) {});
  }

  void put(Call& call, std::span<const jobcache_fact> facts, std::span<jobcache_receipt> receipts) {
    do {
      use(call, [&](Database& database) { sqlite::put(database, call, facts, receipts); });
    } while (database_ &&
             database_->has_lost_log());  // An empty one may be deleted as rubbish at any moment.
  }

  void read(Call& call, const jobcache_read_query& query) {
    use(call, [&](Database& database) { sqlite::read(database, call, query); });
  }

  void scan(Call& call, const jobcache_scan_query& query) {
    use(call, [&](Database& database) { sqlite::scan(database, call, query); });
  }

  void erase(Call& call, std::span<jobcache_erasure> jobs) {
    shrink(call, [&](Database& database) { sqlite::erase(database, jobs); });
  }

  void history(Call& call, const jobcache_history_query& query) {
    use(call, [&](Database& database) { sqlite::history(database, call, query); });
  }

  void count_returns(Call& call, std::span<const jobcache_bytes> jobs, std::span<int64_t> returns) {
    use(call, [&](Database& database) { sqlite::count_returns(database, jobs, returns); });
  }

  void feed(Call& call, const jobcache_feed_query& query) {
    use(call, [&](Database& database) { sqlite::feed(database, call, query); });
  }

  void put_spare(Call& call, std::string_view name, std::string_view bytes) {
    shrink(call, [&](Database& database) {
      Database::Transaction transaction(database, Database::Transaction::kWrite);
      database.sql().run("DELETE FROM spares WHERE name = ?", {name});
      if (!bytes.empty()) {
        database.sql().run("INSERT INTO spares VALUES (?, ?)", {name, bytes});
        database.claim_room();
      }
      transaction.commit();
    });
  }

  void read_spares(Call& call, std::string_view name) {
    use(call, [&](Database& database) {
      if (database.stored_format() < kFirstFormatWithSpares) return;
      Connection& sql = database.sql();
      Rows rows = name.empty() ? sql.query("SELECT name, x'' FROM spares")
                               : sql.query("SELECT name, bytes FROM spares WHERE name = ?", {name});
      while (rows.next()) call.spare(rows.bytes(0), rows.bytes(1));
    });
  }

  bool tidy(Call& call) {
    bool more = false;
    shrink(call, [&](Database& database) { more = sqlite::tidy(database); });
    return more;
  }

  int64_t raise_format(Call& call, int64_t at_least) {
    int64_t format = 0;
    use(call, [&](Database& database) {
      if (at_least > 0 && database.stored_format() < at_least) database.migrate();
      format = database.stored_format();
    });
    return format;
  }

  void describe(Call& call, jobcache_about& about) {
    about.format = raise_format(call, 0);
    about.local_only = 1;
    use(call, [&](Database& database) { about.bytes = database.bytes(); });
  }

  void examine(Call& call, jobcache_examination examination) {
    use(call, [&](Database& database) { sqlite::examine(database, call, examination); });
  }

  static const char* schema() { return Database::schema(); }

 private:
  // After a failure the store is opened afresh, so that a cure, such as granting access, is seen.
  template <class Work>
  void use(Call& call, const Work& work) {
    if (!database_ || database_->is_stale()) database_.emplace(settings_, call.timeout());
    database_->sql().set_patience(call.timeout());
    try {
      work(*database_);
    } catch (...) {
      database_.reset();
      throw;
    }
    if (database_->lacks_room()) database_.reset();  // Another may need it alone.
  }

  template <class Work>
  void shrink(Call& call, const Work& work) {
    use(call, [&](Database& database) {
      if (database.lacks_room()) database.take_alone();
      work(database);
    });
  }

  Database::Settings settings_;
  std::optional<Database> database_;
};

}  // namespace
}  // namespace jobcache::sqlite

JOBCACHE_PLUGIN(jobcache::sqlite::Store, "keeps jobs in one SQLite database on a local disk")
