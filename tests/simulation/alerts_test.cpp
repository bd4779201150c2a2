// Three masters share a pager, through outages, kills and rules that keep jobs for five minutes.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <jobcache/upkeep.hpp>
#include <map>
#include <set>

#include "base/json.hpp"
#include "base/text.hpp"
#include "conformance/scratch.hpp"
#include "core.hpp"
#include "world.hpp"

namespace jobcache::simulation {
namespace {

// Each has a master of its own. The last one dies at some point.
const std::vector<std::string> kPagedMinions = {"a", "b", "c"};

class Pager {
 public:
  explicit Pager(uint64_t seed) : world_(seed, scratch_.url("file"), OldFault::kNone) {
    for (int i = 0; i < kMasters; ++i) {
      options_.at(i) = {
          .url = concat("simulated://", i),
          .plugin_dirs = {PLUGIN_FOLDER},
          .mirrors = {{.url = "jsonl://" + path_, .send = Mirror::kJobs | Mirror::kMinions}},
          .spool_dir = concat(scratch_.path(), "/spool", i),
          .master = concat("master", i),
          .keep = 7 * kDay,
          .rules = {{.keep = 5 * kMinute}},
          .clock = [this] { return world_.now; },
          .write_behind = static_cast<WriteBehind>(world_.pick(3))};
    }
  }

  void run() {
    for (int i = 0; i < kMasters; ++i) highstate(i, false);
    settle();
    for (int i = 0; i < 50; ++i) step();
    world_.links = {};
    world_.writes_to_live = 0;
    c_is_dead_ = true;
    deploy(0);
    for (int round = 0; round < 3; ++round, world_.now += kHour) settle();

    std::ifstream file(path_);
    for (std::string line; std::getline(file, line);) lines_.push_back(from_json(line));
    check_jobs();
    check_minions();
  }

 private:
  enum Process { kWorker, kEngine, kMaintenance, kProcesses };

  struct Highstate {
    std::string jid;
    bool failed = false;
  };
  struct Deploy {
    std::vector<std::string> failed;
    bool lacks_c = false;
  };

  bool call(int master, Process process, const std::function<void(Cache&)>& use) {
    std::optional<Cache>& cache = caches_.at(master).at(process);
    if (!cache) cache.emplace(options_.at(master));
    try {
      use(*cache);
      return true;
    } catch (const Killed&) {
      cache.reset();
    } catch (const Error&) {
      EXPECT_NE(process, kWorker);
    }
    return false;
  }

  // As Salt, which sends again what was not acknowledged.
  void write(int master, const std::function<void(Cache&)>& use) {
    if (!call(master, kWorker, use)) call(master, kWorker, use);
  }

  void answer(int minion, const std::string& jid, std::string_view rest) {
    const std::string payload = from_json(
        concat(R"({"id": ")", kPagedMinions.at(minion), R"(", "jid": ")", jid, "\", ", rest, "}"));
    write(minion, [&](Cache& cache) { cache.save_return(payload); });
  }

  void highstate(int minion, bool failed) {
    const std::string& name = kPagedMinions.at(minion);
    std::vector<Highstate>& runs = highstates_[name];
    runs.push_back({jid_of(world_.now += kSecond), failed});
    answer(
        minion, runs.back().jid,
        concat(R"("fun": "state.highstate", "tgt": ")", name, R"(", "retcode": )", failed ? 2 : 0,
               R"(, "return": {"pkg_|-web_|-web_|-installed": {"__id__": "web", "changes": {},
                  "comment": "", "result": )",
               failed ? "false" : "true", "}}"));
    // A run that goes straight to the store may undo one that is still in the spool.
    std::vector<std::string> jids;
    for (const Highstate& each : runs) jids.push_back(each.jid);
    call(minion, kWorker, [&](Cache& cache) {
      const auto spooled = cache.core().storage.spooled(Space::kJobs, jids);
      const auto stored = [&](const std::string& jid) {
        return std::ranges::count(spooled, jid) == 0;
      };
      if (!spooled.empty() && stored(jids.back())) overtaken_.insert(name);
    });
  }

  void deploy(int master) {
    const std::string jid = jid_of(world_.now += kSecond);
    const std::string load = from_json(R"({"fun": "cmd.run", "tgt": "*"})");
    write(master, [&](Cache& cache) { cache.save_load(jid, load, kPagedMinions); });
    Deploy& truth = deploys_[jid] = {.lacks_c = c_is_dead_};
    for (int minion = 0; minion < (c_is_dead_ ? 2 : 3); ++minion) {
      const bool failed = world_.chance(25);
      if (failed) truth.failed.push_back(kPagedMinions.at(minion));
      answer(minion, jid, concat(R"("fun": "cmd.run", "return": "", "retcode": )", failed ? 1 : 0));
      if (world_.chance(30)) pass_time(world_.pick(60) * kSecond);
    }
  }

  void pass_time(Duration duration) {
    world_.now += duration;
    for (int i = 0; i < kMasters; ++i) {
      for (size_t destination = 0; destination < 2 && world_.chance(70); ++destination) {
        call(i, kEngine, [&](Cache& cache) { cache.ship(destination, kSecond); });
      }
      if (duration >= kMinute && world_.chance(50))
        call(i, kMaintenance, [](Cache& cache) { upkeep(cache); });
    }
  }

  void settle() {
    for (int turn = 0; turn < 3 * kMasters; ++turn, world_.now += 10 * kSecond) {
      for (size_t destination = 0; destination < 2; ++destination) {
        call(turn % kMasters, kEngine, [&](Cache& cache) { cache.ship(destination, kMinute); });
      }
      if (turn < kMasters) call(turn, kMaintenance, [](Cache& cache) { upkeep(cache); });
    }
  }

  void step() {
    const int master = world_.pick(kMasters);
    world_.writes_to_live = world_.chance(25) ? 1 + world_.pick(20) : 0;
    const int action = world_.pick(100);
    if (action < 30) {
      if (master < 2 || !c_is_dead_) highstate(master, world_.chance(50));
    } else if (action < 42) {
      deploy(master);
    } else if (action < 62) {
      pass_time(world_.pick(5000) * kMillisecond);
    } else if (action < 82) {
      pass_time((1 + world_.pick(20)) * kMinute);
    } else if (action < 98) {
      world_.links.at(master) = static_cast<Link>(world_.chance(40) ? 0 : world_.pick(8));
    } else {
      c_is_dead_ = true;
    }
  }

  // By `key`, without repeats.
  std::map<std::string, std::vector<Value>> messages(std::string_view kind,
                                                     std::string_view key) const {
    std::map<std::string, std::vector<Value>> found;
    std::set<std::string_view> ids;
    for (const std::string& line : lines_) {
      const Value message = Value::trusted(line);
      if (message["kind"].text() != kind || !ids.insert(message["id"].text()).second) continue;
      found[std::string(message[key].text())].push_back(message);
    }
    for (auto& entry : found) {  // Each master has a queue of its own.
      std::ranges::stable_sort(entry.second, {}, [](Value each) { return each["time"].text(); });
    }
    return found;
  }

  void check_jobs() const {
    auto told = messages("job", "jid");
    for (const auto& [jid, truth] : deploys_) {
      std::string all;
      for (const Value message : told[jid]) all += to_json(message) + "\n";
      SCOPED_TRACE(concat(jid, "\n", all));
      ASSERT_FALSE(told[jid].empty()) << "it was never told";
      std::string verdict;
      for (const Value message : told[jid]) {
        const Value data = message["data"];
        EXPECT_TRUE(std::ranges::includes(truth.failed, data["failed"].texts())) << "invented";
        const std::string next =
            concat(data["state"].text(), " ", join(data["failed"].texts(), ""));
        EXPECT_NE(std::exchange(verdict, next), next) << "told twice, under two ids";
      }
      const char* state = truth.lacks_c          ? "incomplete"
                          : truth.failed.empty() ? "succeeded"
                                                 : "failed";
      EXPECT_EQ(verdict, concat(state, " ", join(truth.failed, "")));
    }
  }

  void check_minions() const {
    auto told = messages("minion", "minion");
    for (const auto& [name, runs] : highstates_) {
      SCOPED_TRACE(name);
      std::vector<std::string> possible;
      std::vector<std::string> expected;
      for (size_t i = 1; i < runs.size(); ++i) {
        possible.push_back(concat(runs[i].jid, runs[i].failed ? " failing" : " recovered"));
        if (runs[i].failed != runs[i - 1].failed) expected.push_back(possible.back());
      }
      std::vector<std::string> changes;
      int silences = 0;
      for (const Value message : told[name]) {
        const std::string_view change = message["data"]["change"].text();
        if (change == "silent" || change == "back") {
          silences += change == "silent" ? 1 : -1;
        } else {
          changes.push_back(concat(message["jid"].text(), " ", change));
        }
      }
      EXPECT_EQ(silences, name == "c" ? 1 : 0);
      std::ranges::sort(changes);
      EXPECT_TRUE(std::ranges::includes(possible, changes)) << "invented";
      EXPECT_EQ(!changes.empty() && changes.back().ends_with("failing"), runs.back().failed);
      if (!overtaken_.contains(name)) {
        EXPECT_EQ(changes, expected);
      }
    }
  }

  conformance::Scratch scratch_;
  World world_;
  std::string path_ = scratch_.path() + "/pager.jsonl";
  std::array<Options, kMasters> options_;
  std::array<std::array<std::optional<Cache>, kProcesses>, kMasters> caches_;
  bool c_is_dead_ = false;
  std::map<std::string, std::vector<Highstate>> highstates_;
  std::map<std::string, Deploy> deploys_;
  std::set<std::string> overtaken_;
  std::vector<std::string> lines_;  // msgpack
};

TEST(Simulation, EveryChangeIsToldNoneIsInventedAndARepeatHasTheSameId) {
  const char* chosen = std::getenv("JOBCACHE_SEED");  // NOLINT(concurrency-mt-unsafe)
  const uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  for (uint64_t seed = first; seed < first + (chosen != nullptr ? 1 : 40); ++seed) {
    SCOPED_TRACE(concat("JOBCACHE_SEED=", seed));
    Pager(seed).run();
  }
}

}  // namespace
}  // namespace jobcache::simulation
