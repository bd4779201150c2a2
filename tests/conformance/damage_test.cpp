// What a master is told by a small store whose files are cut, or have a byte flipped.
//
// Every offset of the file backend is tried. SQLite's files are far larger, so of those it is a
// sample, unless JOBCACHE_TEST_EVERY_OFFSET is set.
#include <sqlite3.h>

#include <algorithm>
#include <set>

#include "base/packer.hpp"
#include "embedded.hpp"

namespace jobcache::conformance {
namespace {

using Answers = std::set<std::string>;

constexpr int kWrites = 5;

void make_write(Cache& cache, int number) {
  const std::string jid = number < 3 ? "a" : "b";
  if (number % 3 == 0) {
    cache.save_load(jid, a_load(jid), Lines{"web1", "web2"});
  } else {
    cache.save_return(a_return(jid, concat("web", number % 3), Packer().integer(number).bytes()));
  }
}

bool is_log(const std::string& path) { return path.ends_with(".log") || path.ends_with("-wal"); }

class Damage : public Embedded {
 protected:
  struct Reading {
    Answers answers;
    bool reported = false;  // By an error, a warning or verifying.
  };

  void SetUp() override {
    start_afresh();
    stages_.emplace_back();
    for (int number = 0; number < kWrites; ++number) {
      Cache writer(options());
      make_write(writer, number);
      stages_.push_back(read().answers);
    }
    ASSERT_EQ(stages_.back().size(), 9U);
    closed_ = files();

    start_afresh();
    std::optional<Cache> never_closed;
    Child([&] {
      never_closed.emplace(options());
      for (int number = 0; number < kWrites; ++number) make_write(*never_closed, number);
      return std::string();
    }).wait();
    crashed_ = files();
  }

  // SQLite's usual pages would be mostly empty.
  void start_afresh() const {
    std::filesystem::remove_all(scratch_.folder());
    if (!is_sqlite()) return;
    std::filesystem::create_directory(scratch_.folder());
    const std::string script =
        concat("PRAGMA page_size = 512;", load_plugin("sqlite", {}).slots.schema());
    sqlite3* database = nullptr;
    sqlite3_open((scratch_.folder() + "/jobs.db").c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, script.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  }

  Reading read() const {
    Reading reading;
    const auto attempt = [&](const std::function<void()>& call) {
      const auto error = error_of(call);
      if (error && error->code() != Error::kUnknownJob) reading.reported = true;
    };
    Options logging = options();
    logging.log = [&](LogLevel, const std::string&) { reading.reported = true; };
    Cache cache(logging);
    for (const std::string jid : {"a", "b"}) {
      attempt([&] {
        const auto load = cache.load(jid);
        if (!load) return;
        reading.answers.insert(concat(jid, " is ", printable(load->payload)));
        for (const auto& minion : load->minions) reading.answers.insert(jid + " expects " + minion);
      });
      attempt([&] {
        cache.returns(jid, {}, [&](Return& each) {
          reading.answers.insert(concat(jid, " has ", each.minion, " ", printable(each.payload)));
        });
      });
    }
    if (!reading.reported && reading.answers != stages_.back()) {
      attempt([&] { reading.reported = !findings().empty(); });
    }
    return reading;
  }

  // `may_end_early`: the damage looks just like a log whose last writes were never made.
  Answers check(const Files& damaged, const std::string& path, bool may_end_early) const {
    restore(damaged);
    const Answers& whole = stages_.back();
    const auto [answers, reported] = read();
    EXPECT_TRUE(std::ranges::includes(whole, answers))
        << "an answer was never written: " << testing::PrintToString(answers);
    const bool is_a_stage = std::ranges::count(stages_, answers) > 0;
    EXPECT_TRUE(answers == whole || reported || (may_end_early && is_a_stage))
        << "a silent loss leaves " << testing::PrintToString(answers);
    if (is_log(path)) {
      {
        Cache writer(options());
        for (int number = 0; number < kWrites; ++number) make_write(writer, number);
      }
      EXPECT_EQ(read().answers, whole) << "after every write was made again";
    }
    return answers;
  }

  // Calls each(files, path, offset) for the log of a store that crashed, and the files of one that
  // was closed.
  void for_offsets(const std::function<void(Files, const std::string&, size_t)>& each) const {
    const bool sample = is_sqlite() && std::getenv("JOBCACHE_TEST_EVERY_OFFSET") == nullptr;
    int tried = 0;
    for (const Files* sound : {&crashed_, &closed_}) {
      for (const auto& [path, bytes] : *sound) {
        if (is_log(path) != (sound == &crashed_)) continue;
        const size_t step = sample ? bytes.size() / 80 | 1 : 1;
        for (size_t offset = 0; offset < bytes.size() && !HasFailure(); offset += step, ++tried) {
          SCOPED_TRACE(concat(path, " at offset ", offset));
          each(*sound, path, offset);
        }
      }
    }
    RecordProperty("offsets", tried);
    EXPECT_TRUE(tried > 100 || HasFailure());
  }

  std::vector<Answers> stages_;  // After no write, after one, ...
  Files crashed_;
  Files closed_;
};

TEST_P(Damage, ACutLogKeepsTheWritesBeforeTheCutAndNoCutGivesAWrongAnswer) {
  Answers before;
  for_offsets([&](Files damaged, const std::string& path, size_t offset) {
    damaged[path].resize(offset);
    // SQLite takes an empty file for a new database.
    const Answers answers = check(damaged, path, is_log(path) || offset <= 1);
    if (!is_log(path)) return;
    EXPECT_GT(std::ranges::count(stages_, answers), 0) << "part of a write shows";
    EXPECT_TRUE(std::ranges::includes(answers, before)) << "a longer log holds less";
    before = answers;
  });
  EXPECT_TRUE(std::ranges::includes(before, stages_[kWrites - 1]));
}

TEST_P(Damage, AFlippedByteNeverGivesAWrongAnswer) {
  for_offsets([&](Files damaged, const std::string& path, size_t offset) {
    damaged[path][offset] ^= static_cast<char>(1 << offset % 8);
    // SQLite ends its log at the first frame that fails its checksum, without a word.
    const Answers answers = check(damaged, path, path.ends_with("-wal"));
    if (is_sqlite()) return;
    // The most that one record holds: a load, through which its two minions are read.
    EXPECT_GE(answers.size() + 3, stages_.back().size());
  });
}

JOBCACHE_ON_EMBEDDED_BACKENDS(Damage);

}  // namespace
}  // namespace jobcache::conformance
