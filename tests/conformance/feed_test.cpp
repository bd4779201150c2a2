// The feed of a file or SQLite store, across a restore from backup and across tidying.
#include <gtest/gtest.h>

#include <filesystem>

#include "conformance/samples.hpp"
#include "conformance/subject.hpp"
#include "scratch.hpp"

namespace jobcache::conformance {
namespace {

class FeedOnDisk : public testing::TestWithParam<const char*> {
 protected:
  void write(const std::string& prefix, int jobs, size_t payload_size = 24) {
    for (const std::string& job : numbered_names(prefix, jobs)) {
      store_.put(std::vector{Sample{.job = job, .payload_size = payload_size}.fact()});
    }
  }

  Scratch scratch_;
  Subject subject_{{.url = scratch_.url(GetParam())}};
  Store& store_ = subject_.store();
};

TEST_P(FeedOnDisk, ACursorIsTooOldAfterARestoreEvenOnceTheStoreHasGrownAgain) {
  const std::string backup = scratch_.path() + "/backup";
  write("old", 5);
  store_.close();
  std::filesystem::copy(scratch_.folder(), backup);
  write("lost", 5);
  const std::string cursor = store_.feed("").cursor;
  store_.close();
  std::filesystem::remove_all(scratch_.folder());
  std::filesystem::rename(backup, scratch_.folder());
  EXPECT_TRUE(store_.feed(cursor).too_old);
  write("next", 10);
  EXPECT_TRUE(store_.feed(cursor).too_old);
}

TEST_P(FeedOnDisk, GivingRoomBackIsNoChange) {
  write("job", 200, 8000);
  for (const std::string& job : numbered_names("job", 60)) {
    if (!job.ends_with('0')) subject_.erase(job);
  }
  const std::string cursor = store_.feed("").cursor;
  const int64_t before = store_.describe().bytes;
  subject_.tidy();
  ASSERT_LT(store_.describe().bytes, before);
  const FeedPage page = store_.feed(cursor);
  EXPECT_FALSE(page.too_old);
  EXPECT_EQ(page.changes.size() + page.vacated.size(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Backends, FeedOnDisk, testing::Values("file", "sqlite"));

}  // namespace
}  // namespace jobcache::conformance
