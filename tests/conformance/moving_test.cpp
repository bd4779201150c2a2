// A store whose files are moved, restored or deleted while a master has them open.
#include <jobcache/upkeep.hpp>

#include "embedded.hpp"

namespace jobcache::conformance {
namespace {

class Moving : public Embedded {
 protected:
  using Path = std::filesystem::path;

  // Its store lies two folders down.
  Options master() const {
    Options nested = options();
    nested.url = concat(GetParam(), "://", store_.string(), is_sqlite() ? "/jobs.db" : "");
    return nested;
  }

  void expect_stored(const Lines& minions) const {
    Cache cold(master());
    expect_returns(cold, "job", minions);
    EXPECT_EQ(Subject(master()).store().examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
  }

  Path top_ = scratch_.path();
  Path store_ = top_ / "cache/store";
};

TEST_P(Moving, TheNextWriteGoesToABackupThatWasPutInTheStoresPlace) {
  Cache(master()).save_return(a_return("job", "a"));
  std::filesystem::copy(store_, top_ / "backup");
  Cache writer(master());
  Cache reader(master());
  writer.save_return(a_return("job", "b"));
  expect_returns(reader, "job", {"a", "b"});

  std::filesystem::rename(store_, top_ / "old");
  std::filesystem::copy(top_ / "backup", store_);
  writer.save_return(a_return("job", "c"));
  expect_returns(reader, "job", {"a", "c"});
  expect_stored({"a", "c"});
}

TEST_P(Moving, TheNextWriteBeginsANewStoreWhenAFolderAboveWasRenamed) {
  Cache writer(master());
  writer.save_return(a_return("job", "a"));
  std::filesystem::rename(top_ / "cache", top_ / "old");
  writer.save_return(a_return("job", "b"));
  expect_stored({"b"});
}

TEST_P(Moving, DeletingEveryEmptyFileLosesNothing) {
  Cache one(master());
  one.save_return(a_return("old", "a"));
  Options later = master();
  later.clock = [] { return kNoon + kDay; };
  Cache other(later);
  ASSERT_EQ(expire(other, {.keep = kHour}).jobs, 1);  // This empties the log.
  int deleted = 0;
  for (const auto& entry : std::filesystem::directory_iterator(store_)) {
    if (entry.file_size() == 0) deleted += std::filesystem::remove(entry.path());
  }
  ASSERT_GT(deleted, 0);
  one.save_return(a_return("job", "a"));
  expect_stored({"a"});
  other.save_return(a_return("job", "b"));
  expect_stored({"a", "b"});
}

TEST_P(Moving, DeletingAnIndexOrSqlitesLogUnderALoneMasterLosesNothing) {
  Cache writer(master());
  Lines minions;
  for (const char* ending : {"-wal", "-shm", "-lock", ".idx", ""}) {
    std::vector<std::string> returns;
    for (const std::string& minion : numbered_names(concat("web", minions.size() / 700), 700)) {
      returns.push_back(a_return("job", minions.emplace_back(minion), "\xc3"));
    }
    writer.save_returns(std::vector<std::string_view>(returns.begin(), returns.end()));
    for (const auto& entry : std::filesystem::directory_iterator(store_)) {
      if (*ending != 0 && entry.path().string().ends_with(ending)) std::filesystem::remove(entry);
    }
  }
  EXPECT_EQ(Subject(master()).facts_of("job").size(), minions.size() + 1);
}

JOBCACHE_ON_EMBEDDED_BACKENDS(Moving);

}  // namespace
}  // namespace jobcache::conformance
