// The store against a model, across sealing, merging and tidying, by many handles and processes.

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "client.hpp"

namespace jobcache::file::test {
namespace {

void compare_a_query(Workload& work, const Model& model, Client& client) {
  const Lines keys = work.below(2) == 0 ? Lines{} : Lines{work.key(), ""};
  if (const int lot = work.below(10); lot == 0) {
    const bool newest_first = work.below(2) == 0;
    ASSERT_EQ(client.scan(newest_first, 1 + work.below(30)), model.scan(newest_first));
  } else if (lot == 1) {
    const size_t limit = work.below(4);
    ASSERT_EQ(client.history(keys, limit), model.history(keys, limit));
  } else {
    const std::string job = work.job();
    const uint32_t kinds = work.below(1 << 10);
    ASSERT_EQ(client.read(job, kinds, keys), model.read(job, kinds, keys));
  }
}

void expect_nothing_left(const Scratch& scratch) {
  const auto files = scratch.files();
  EXPECT_EQ(files.size(), 3U);  // A segment, and a marker for each format.
  for (const auto& [name, bytes] : files) EXPECT_EQ(bytes, "") << name;
}

void run_against_model(unsigned seed, int steps, int jobs, int keys, const Thresholds& thresholds) {
  SCOPED_TRACE(seed);
  const Scratch scratch;
  Workload work(seed, jobs, keys);
  Model model;
  std::array<std::unique_ptr<Client>, 4> clients;
  for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
    // The last handle is seldom used, so that it falls far behind.
    auto& client = clients[work.below(60) == 0 ? 3 : work.below(3)];
    if (!client || work.below(50) == 0)
      client = std::make_unique<Client>(scratch.path(), thresholds);
    if (const int lot = work.below(20); lot < 10) {
      const std::vector<Fact> facts = work.facts(keys / 2);
      ASSERT_EQ(client->put(facts), model.put(facts));
    } else if (lot < 12) {
      const std::string job = work.job();
      const int64_t newest = int64_t{800 + work.below(400)} << 20;
      ASSERT_EQ(client->erase(job, newest), model.erase(job, newest));
    } else if (lot < 16) {
      client->tidy_once();
    } else {
      compare_a_query(work, model, *client);
    }
    ASSERT_EQ(client->warnings, Lines{});
  }
  Client last(scratch.path(), thresholds);
  EXPECT_EQ(last.examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
  for (const auto& [name, bytes] : scratch.files()) {
    if (name.ends_with(".idx")) unlink(concat(scratch.path(), "/", name).c_str());
  }
  EXPECT_EQ(Client(scratch.path(), thresholds).everything(), model.everything());
  for (int job = 0; job < jobs; ++job) last.erase(concat("job-", job));
  last.tidy();
  expect_nothing_left(scratch);
}

// Starts a process that repeats `step` until it is killed.
template <class Step>
pid_t spawn(const std::string& path, const Step& step) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    Client client(path);
    for (int count = 0;; ++count) step(client, count);
  } catch (const std::exception& error) {
    fputs(error.what(), stderr);
  }
  _exit(1);
}

void kill_and_expect_no_failure(pid_t child) {
  int status = 0;
  kill(child, SIGKILL);
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

TEST(FileStore, AnswersAsTheModelDoesThroughManySmallFiles) {
  for (unsigned seed = 1; seed <= 4; ++seed) run_against_model(seed, 2500, 25, 8, kTiny);
}

TEST(FileStore, AnswersAsTheModelDoesThroughRunsOfManyBlocks) {
  run_against_model(5, 1200, 60, 120,
                    {.least_segment = 40'000, .tail_records = 300, .tidy_step = 20'000});
}

TEST(FileStore, FindsTheLongestNamesInATallIndex) {
  const Scratch scratch;
  Client client(scratch.path());
  Model model;
  for (int i = 0; i < 60; ++i) {
    const std::string name = concat(i * 7 % 60 + 100, std::string(JOBCACHE_MAX_NAME - 3, 'x'));
    const std::vector<Fact> facts{{name, JOBCACHE_KIND_RETURN, name, i, i}};
    ASSERT_EQ(client.put(facts), model.put(facts));
  }
  EXPECT_EQ(client.everything(), model.everything());
  EXPECT_EQ(client.scan(true, 7), model.scan(true));
  EXPECT_EQ(client.history({}, 1), model.history({}, 1));
}

TEST(FileStore, KeepsWhatItAcknowledgedWhenKilledDuringUpkeep) {
  const Scratch scratch;
  Workload work(6, 1, 1);
  const auto group = [](const std::string& job) {
    return std::vector<Fact>{{job, JOBCACHE_KIND_LOAD, "", 1, 1, "load"},
                             {job, JOBCACHE_KIND_RETURN, "web", 1, 1, std::string(300, 'r')}};
  };
  Model acknowledged;
  Client reader(scratch.path());
  for (int round = 0; round < 60; ++round) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const plugin::Fd from_writer(ends[0]);
    const pid_t writer = spawn(scratch.path(), [&](Client& client, int count) {
      client.put(group(concat(round, "-", count)));
      if (write(ends[1], "!", 1) != 1 || count == 20) pause();
    });
    close(ends[1]);
    const auto churn = [&](Client& client, int) {
      client.put({{"churn", JOBCACHE_KIND_RETURN, "web", 1, 1, std::string(20'000, 'c')}});
      client.erase("churn");
      client.tidy();
    };
    const std::array tidiers{spawn(scratch.path(), churn), spawn(scratch.path(), churn)};
    int count = 0;
    char mark = 0;
    for (const int wanted = 1 + work.below(8); count < wanted; ++count) {
      ASSERT_EQ(read(from_writer.get(), &mark, 1), 1);
    }
    usleep(work.below(500));
    kill_and_expect_no_failure(writer);
    while (read(from_writer.get(), &mark, 1) == 1) ++count;
    for (int i = 0; i < count; ++i) acknowledged.put(group(concat(round, "-", i)));

    const std::string interrupted = concat(round, "-", count);
    EXPECT_NE(reader.read(interrupted).size(), 1U);
    reader.put(group(interrupted));
    acknowledged.put(group(interrupted));
    // Beside the tidying, which moves these very facts.
    for (int earlier = 0; earlier <= round; ++earlier) {
      EXPECT_EQ(reader.read(concat(earlier, "-0")), acknowledged.read(concat(earlier, "-0")));
    }
    for (const pid_t tidier : tidiers) kill_and_expect_no_failure(tidier);
  }
  reader.erase("churn");
  EXPECT_EQ(reader.everything(), acknowledged.everything());
  EXPECT_EQ(Client(scratch.path()).everything(), acknowledged.everything());
  EXPECT_EQ(reader.examine(JOBCACHE_EXAMINE_VERIFY), Lines{});
  for (const std::string& line : acknowledged.scan(false)) reader.erase(line.substr(2));
  reader.tidy();
  expect_nothing_left(scratch);
}

TEST(FileStore, KeepsFewFilesWithoutTidying) {
  const Scratch scratch;
  Client client(scratch.path());
  for (int i = 0; i < 5000; ++i) client.put({{concat("job-", i), JOBCACHE_KIND_RETURN, "web"}});
  // Hundreds of times the least segment, and over a thousand tails.
  EXPECT_LT(scratch.files().size(), 90U);
}

TEST(FileStore, GivesBackTheRoomAroundAJobThatStays) {
  const Scratch scratch;
  Client client(scratch.path());
  const std::string payload(1000, 'p');
  for (int i = 0; i < 300; ++i) {
    client.put({{"stays", JOBCACHE_KIND_RETURN, concat(i)}});
    client.put({{concat(i), JOBCACHE_KIND_RETURN, "web", 0, 0, payload}});
  }
  for (int i = 0; i < 300; ++i) client.erase(concat(i));
  client.tidy();
  size_t size = 0;
  for (const auto& [name, bytes] : scratch.files()) size += bytes.size();
  EXPECT_LT(size, 50'000U);
  EXPECT_EQ(client.read("stays").size(), 300U);
}

TEST(FileStore, BeginsAgainWhenItsFilesAreDeletedUnderIt) {
  const Scratch scratch;
  Client writer(scratch.path());
  Client tidier(scratch.path());
  writer.put({{"old", JOBCACHE_KIND_LOAD}});
  tidier.tidy();
  scratch.restore({});
  writer.put({{"newer", JOBCACHE_KIND_LOAD}});
  tidier.tidy();
  EXPECT_EQ(tidier.everything(), Lines{"newer 1  0 "});
}

TEST(FileStore, RefusesANewerFormat) {
  const Scratch scratch;
  scratch.write("format-4", "");
  try {
    Client client(scratch.path());
    FAIL();
  } catch (const Failure& failure) {
    EXPECT_NE(std::string(failure.what()).find("upgrade jobcache"), std::string::npos);
  }
  EXPECT_EQ(scratch.files().size(), 1U);
}

}  // namespace
}  // namespace jobcache::file::test
