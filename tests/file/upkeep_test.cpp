// What merging and tidying cost, and how they are shared out.

#include <gtest/gtest.h>

#include "client.hpp"

namespace jobcache::file::test {
namespace {

// Writes until a merge of many steps is left unfinished.
class UnfinishedMerge : public testing::Test {
 protected:
  UnfinishedMerge() {
    Client client(scratch_.path());
    for (int job = 0; job < 5000 && draft_.empty(); ++job) {
      const std::vector<Fact> facts{{concat("job-", job), JOBCACHE_KIND_RETURN, "web", job, job}};
      client.put(facts);
      model_.put(facts);
      if (job % 4 == 3) draft_ = long_draft();
    }
  }

  std::string draft() const {
    for (const auto& [name, bytes] : scratch_.files()) {
      if (name.ends_with(".tmp")) return name;
    }
    return {};
  }

  std::string long_draft() const {
    const std::string name = draft();
    if (name.empty()) return {};
    const auto position = [&](size_t offset) {
      return std::stoull(name.substr(offset), nullptr, 16);
    };
    return position(name.find('-') + 1) - position(0) > 10'000 ? name : "";
  }

  void expect_another_handle_to_finish_it() {
    Client(scratch_.path()).tidy();
    EXPECT_EQ(draft(), "");
    Client reader(scratch_.path());
    EXPECT_EQ(reader.everything(), model_.everything());
    EXPECT_EQ(reader.history({}, 0), model_.history({}, 0));
    EXPECT_EQ(reader.examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
  }

  Scratch scratch_;
  Model model_;
  std::string draft_;
};

TEST_F(UnfinishedMerge, IsTakenUpWhereItWasLeft) {
  ASSERT_NE(draft_, "");
  // Each step is far too short for the whole, so beginning again would never end.
  Client(scratch_.path()).tidy_once();
  ASSERT_EQ(draft(), draft_);
  for (int step = 0; step < 100 && !draft().empty(); ++step) Client(scratch_.path()).tidy_once();
  EXPECT_TRUE(scratch_.files().contains(draft_.substr(0, draft_.size() - 3) + "idx"));
  expect_another_handle_to_finish_it();
}

TEST_F(UnfinishedMerge, BeginsAgainIfItsDraftIsCutOrChanged) {
  ASSERT_NE(draft_, "");
  const auto sound = scratch_.files();
  const size_t size = sound.at(draft_).size();
  for (const size_t from_end : {1, 9, 17, 100}) {
    auto files = sound;
    files[draft_][size - from_end] ^= 1;
    scratch_.restore(files);
    expect_another_handle_to_finish_it();
    files[draft_].resize(size - from_end);
    scratch_.restore(files);
    expect_another_handle_to_finish_it();
  }
}

TEST_F(UnfinishedMerge, GoesWhenItsJobsDo) {
  ASSERT_NE(draft_, "");
  Client client(scratch_.path(), {.least_segment = 700});
  for (const std::string& line : model_.scan(false)) client.erase(line.substr(line.find(' ') + 1));
  client.tidy();
  EXPECT_EQ(scratch_.files().size(), 3U);  // A segment, and a marker for each format.
}

TEST(FileStore, CopiesLittleWhenJobsExpireInTheirOrder) {
  const Scratch scratch;
  Client client(scratch.path(), {.least_segment = 700, .tail_records = 64});
  const std::string payload(1000, 'p');
  constexpr int kJobs = 3000;
  for (int job = 0; job < kJobs; ++job) {
    client.put({{concat(job), JOBCACHE_KIND_RETURN, "web", 0, 0, payload}});
    client.erase(concat(job - 400));
    if (job % 10 == 0) client.tidy();
  }
  // A segment's name tells how many bytes were appended before it.
  uint64_t appended = 0;
  for (const auto& [name, bytes] : scratch.files()) {
    if (name.ends_with(".log")) appended = std::stoull(name, nullptr, 16) + bytes.size();
  }
  EXPECT_LT(appended, kJobs * payload.size() * 13 / 10);
}

}  // namespace
}  // namespace jobcache::file::test
