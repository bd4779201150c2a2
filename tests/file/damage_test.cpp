// Every file of a small store, cut and flipped at every offset.

#include <gtest/gtest.h>

#include "client.hpp"
#include "run_writer.hpp"

namespace jobcache::file::test {
namespace {

using Files = std::map<std::string, std::string>;

Lines without(const Lines& lines, const Lines& others) {
  Lines rest;
  std::set_difference(lines.begin(), lines.end(), others.begin(), others.end(),
                      std::back_inserter(rest));
  return rest;
}

Files without_index(Files files) {
  std::erase_if(files, [](const auto& file) { return file.first.ends_with(".idx"); });
  return files;
}

// Two segments, runs and a tail, with every type of record.
class SmallStore : public testing::Test {
 protected:
  SmallStore() {
    Client client(scratch_.path(), {.least_segment = 400, .tail_records = 4});
    const auto put = [&](const std::vector<Fact>& facts) {
      client.put(facts);
      for (const Fact& fact : facts) written_.push_back(fact.text());
    };
    put({{"a", JOBCACHE_KIND_LOAD, "", 5, 5, "load"},
         {"a", JOBCACHE_KIND_RETURN, "db", 6, 5, "up"}});
    put({{"gone", JOBCACHE_KIND_RETURN, "db", 7, 7, "up"}});
    put({{"a", JOBCACHE_KIND_RETURN, "web", 9, 5, "late"}});
    put({{"a", JOBCACHE_KIND_RETURN, "web", 8, 5, "early"}});
    client.put({{"a", JOBCACHE_KIND_LOAD, "", 6, 4}});
    client.erase("gone");
    for (const char* job : {"b", "c", "d"}) {
      put({{job, JOBCACHE_KIND_LOAD, "", 10, 10, job},
           {job, JOBCACHE_KIND_RETURN, "db", 11, 10, job}});
    }
    std::sort(written_.begin(), written_.end());
    kept_ = client.everything();
    files_ = scratch_.files();
  }

  // Returns the facts that the damage has cost.
  Lines check_damaged(const Files& files, bool must_be_noticed) {
    scratch_.restore(files);
    Client reader(scratch_.path(), kTiny, false);
    const Lines found = reader.everything();
    const Lines lost = without(kept_, found);
    EXPECT_EQ(without(found, written_), Lines{});
    const Lines findings = reader.examine(JOBCACHE_EXAMINE_VERIFY);
    EXPECT_EQ(scratch_.files(), files) << "reading changed the store";
    if (must_be_noticed) {
      EXPECT_NE(findings, Lines{});
      EXPECT_TRUE(found == kept_ || !reader.warnings.empty());
    }

    Client writer(scratch_.path());
    const Fact later{"later", JOBCACHE_KIND_LOAD, "", 20, 20, std::string(200, 'l')};
    writer.put({later});
    writer.examine(JOBCACHE_EXAMINE_REPAIR);
    Client afterwards(scratch_.path());
    EXPECT_EQ(without(afterwards.everything(), {later.text()}), found);
    EXPECT_EQ(afterwards.read("later"), Lines{later.text()});
    EXPECT_EQ(afterwards.examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
    return lost;
  }

  void flip_every_byte(const Files& sound) {
    for (const auto& [name, bytes] : sound) {
      for (size_t offset = 0; offset < bytes.size() && !HasFailure(); ++offset) {
        SCOPED_TRACE(concat(name, " flipped at ", offset));
        Files files = sound;
        files[name][offset] ^= static_cast<char>(1 << offset % 8);
        EXPECT_LE(check_damaged(files, true).size(), name.ends_with(".log") ? 1U : 0U);
      }
    }
  }

  void cut_at_every_byte(const Files& sound) {
    const std::string newest = std::prev(without_index(sound).lower_bound("format-"))->first;
    for (const auto& [name, bytes] : sound) {
      size_t lost_before = bytes.empty() ? 0 : kept_.size();
      for (size_t size = 0; size < bytes.size() && !HasFailure(); ++size) {
        SCOPED_TRACE(concat(name, " cut to ", size));
        Files files = sound;
        files[name].resize(size);
        // The newest segment, cut between two writes, looks just as it once did.
        const size_t lost = check_damaged(files, name != newest).size();
        EXPECT_LE(lost, name.ends_with(".log") ? lost_before : 0U);
        lost_before = lost;
      }
      EXPECT_LE(lost_before, name == newest ? 2U : 0U) << name << " without its last byte";
    }
  }

  Scratch scratch_;
  Files files_;
  Lines written_;
  Lines kept_;
};

TEST_F(SmallStore, HasSegmentsAndRuns) {
  EXPECT_GE(without_index(files_).size(), 3U);
  EXPECT_GE(files_.size() - without_index(files_).size(), 2U);
  EXPECT_EQ(kept_.size(), 9U);
}

TEST_F(SmallStore, LosesAtMostOneRecordToAFlippedBit) { flip_every_byte(files_); }

TEST_F(SmallStore, LosesAtMostOneRecordToAFlippedBitWithoutItsIndex) {
  flip_every_byte(without_index(files_));
}

TEST_F(SmallStore, LosesOnlyWhatIsCutOff) { cut_at_every_byte(files_); }

TEST_F(SmallStore, LosesOnlyWhatIsCutOffWithoutItsIndex) {
  cut_at_every_byte(without_index(files_));
}

TEST_F(SmallStore, SetsDamagedBytesAsideOnRepair) {
  auto [name, bytes] = *without_index(files_).begin();
  bytes.replace(bytes.find("early"), 5, "EARLY");
  scratch_.write(name, bytes);
  EXPECT_NE(Client(scratch_.path()).examine(JOBCACHE_EXAMINE_REPAIR), Lines{});
  const Files files = scratch_.files();
  EXPECT_FALSE(files.contains(name));
  EXPECT_EQ(std::count_if(files.begin(), files.end(),
                          [](const auto& file) {
                            return file.first.ends_with(".damaged") &&
                                   file.second.ends_with("EARLY");
                          }),
            1);
}

TEST_F(SmallStore, TakesADamagedFactAgain) {
  auto [name, bytes] = *without_index(files_).begin();
  bytes.replace(bytes.find("early"), 5, "EARLY");
  scratch_.write(name, bytes);
  Client client(scratch_.path());
  EXPECT_EQ(client.put({{"a", JOBCACHE_KIND_RETURN, "web", 8, 5, "early"}}),
            std::vector<int>{JOBCACHE_ADDED});
  EXPECT_EQ(client.everything(), kept_);
}

TEST(FileStore, NeverTakesAFrameInsideAPayloadForARecord) {
  const Scratch scratch;
  Client client(scratch.path());
  client.put({{"erased", JOBCACHE_KIND_LOAD}});
  const auto [name, frame] = *scratch.files().begin();
  client.erase("erased");
  const size_t carrier = scratch.files()[name].size();
  client.put({{"carrier", JOBCACHE_KIND_LOAD, "", 0, 0, frame}});
  std::string bytes = scratch.files()[name];
  bytes[carrier] ^= 1;
  scratch.write(name, bytes);
  EXPECT_EQ(Client(scratch.path()).everything(), Lines{});
}

// A loss of power can leave a sector of a torn write among those that replaced it.
TEST(FileStore, KeepsTheRecordsThatFollowAStaleHeader) {
  const Scratch scratch;
  Client(scratch.path()).everything();
  const Files empty = scratch.files();
  Client(scratch.path()).put({{std::string(500, 't'), JOBCACHE_KIND_LOAD}});
  const auto [name, torn] = *scratch.files().begin();
  scratch.restore(empty);
  Client(scratch.path()).put({{"first", JOBCACHE_KIND_LOAD}});
  Client(scratch.path()).put({{"second", JOBCACHE_KIND_LOAD}});
  scratch.write(name,
                scratch.files()[name].replace(0, kFrameHeaderSize, torn, 0, kFrameHeaderSize));
  Client(scratch.path()).put({{"third", JOBCACHE_KIND_LOAD}});
  EXPECT_EQ(Client(scratch.path()).everything(), (Lines{"second 1  0 ", "third 1  0 "}));
}

TEST(FileStore, CutsOffATornWriteThatFollowsDamage) {
  const Scratch scratch;
  Client(scratch.path()).put({{"first", JOBCACHE_KIND_LOAD}});
  const size_t first_size = scratch.files().begin()->second.size();
  Client(scratch.path()).put({{"torn", JOBCACHE_KIND_LOAD}});
  auto [name, bytes] = *scratch.files().begin();
  bytes[0] ^= 1;
  bytes.pop_back();
  scratch.write(name, bytes);
  Client(scratch.path()).put({{"third", JOBCACHE_KIND_LOAD}});
  EXPECT_EQ(scratch.files()[name].size(), 2 * first_size);
  EXPECT_EQ(Client(scratch.path()).everything(), Lines{"third 1  0 "});
}

TEST_F(SmallStore, RebuildsARunWhoseEntryLeadsOutOfTheLog) {
  const std::string name = std::ranges::find_if(files_, [](const auto& file) {
                             return file.first.ends_with(".idx");
                           })->first;
  const RunName run{std::stoull(name, nullptr, 16), std::stoull(name.substr(17), nullptr, 16)};
  RunWriter writer(run, 2);
  writer.add(Keys().job(0, "a"), {run.from, run.from, 5});
  writer.add(Keys().fact(0, "a", JOBCACHE_KIND_LOAD, ""), {run.from, UINT64_MAX - 100, 5});
  scratch_.write(name, writer.finish({}));
  Client reader(scratch_.path());
  EXPECT_EQ(reader.everything(), kept_);
  EXPECT_EQ(reader.warnings.size(), 1U);
}

TEST(FileStore, NoticesACutUnderAnOpenHandle) {
  const Scratch scratch;
  Client client(scratch.path());
  client.put({{"first", JOBCACHE_KIND_LOAD}});
  client.put({{"second", JOBCACHE_KIND_LOAD}});
  const auto [name, bytes] = *scratch.files().begin();
  scratch.write(name, bytes.substr(0, bytes.size() - 1));
  EXPECT_EQ(client.put({{"second", JOBCACHE_KIND_LOAD}}), std::vector<int>{JOBCACHE_ADDED});
  EXPECT_EQ(client.warnings.size(), 1U);
  EXPECT_EQ(Client(scratch.path()).everything().size(), 2U);
}

}  // namespace
}  // namespace jobcache::file::test
