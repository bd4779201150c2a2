// Three masters share a pager, through outages, kills and rules that keep jobs for five minutes.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>
#include <map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "conformance/scratch.hpp"
#include "world.hpp"

namespace jobcache::simulation {
namespace {

// Each answers to any master. The last one dies at some point.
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
    for (int i = 0; i < kMasters; ++i) {
      call(i, kMaintenance, [](Cache& cache) { note_accepted_keys(cache, kPagedMinions); });
    }
    world_.meanwhile = [this] { race(); };
    for (int i = 0; i < 50; ++i) step();
    world_.meanwhile = nullptr;
    world_.links = {};
    world_.writes_to_live = 0;
    c_is_dead_ = true;
    deploy(0);
    settle();
    if (world_.chance(50)) world_.links.back() = Link::kRefusing;  // For good.
    for (int round = 0; round < 3; ++round) {
      world_.now += kHour;
      settle();
    }

    std::ifstream file(path_);
    for (std::string line; std::getline(file, line);) lines_.push_back(from_json(line));
    check_jobs();
    check_minions();
  }

 private:
  enum Process { kWorker, kEngine, kMaintenance, kProcesses };

  struct Highstate {
    Time time = 0;
    bool failed = false;
  };
  struct Deploy {
    std::vector<std::string> failed;
    bool lacks_c = false;
  };

  bool call(int master, Process process, const std::function<void(Cache&)>& use) {
    std::optional<Cache>& cache = caches_.at(master).at(process);
    if (!cache) cache.emplace(options_.at(master));
    bool ended = false;
    at_work_.push_back(master);
    try {
      use(*cache);
      ended = true;
    } catch (const Killed&) {
      cache.reset();
    } catch (const Error&) {
      EXPECT_NE(process, kWorker);
    }
    at_work_.pop_back();
    return ended;
  }

  // Another master's engine takes a turn between two calls to the store.
  void race() {
    if (at_work_.size() != 1 || world_.pick(150) > 0) return;
    const int other = (at_work_.front() + 1 + world_.pick(kMasters - 1)) % kMasters;
    if (world_.links.at(other) != Link::kGood) return;
    for (size_t destination = 0; destination < 2; ++destination) ship(other, destination, kSecond);
  }

  // As Salt, which sends again what was not acknowledged.
  void write(int master, const std::function<void(Cache&)>& use) {
    if (!call(master, kWorker, use)) call(master, kWorker, use);
  }

  void answer(int minion, const std::string& jid, std::string_view rest) {
    const std::string payload = from_json(
        concat(R"({"id": ")", kPagedMinions.at(minion), R"(", "jid": ")", jid, "\", ", rest, "}"));
    write(world_.pick(kMasters), [&](Cache& cache) { cache.save_return(payload); });
  }

  void highstate(int minion, bool failed) {
    const std::string& name = kPagedMinions.at(minion);
    highstates_[name].push_back({world_.now += kSecond, failed});
    answer(
        minion, jid_of(world_.now),
        concat(R"("fun": "state.highstate", "tgt": ")", name, R"(", "retcode": )", failed ? 2 : 0,
               R"(, "return": {"pkg_|-web_|-web_|-installed": {"__id__": "web", "changes": {},
                  "comment": "", "result": )",
               failed ? "false" : "true", "}}"));
  }

  void deploy(int master) {
    const std::string jid = jid_of(world_.now += kSecond);
    const bool is_ping = world_.chance(50);  // Which has only a minute to be answered.
    const std::string function = is_ping ? R"("fun": "test.ping")" : R"("fun": "cmd.run")";
    const std::string load = from_json(concat("{", function, R"(, "tgt": "*"})"));
    write(master, [&](Cache& cache) { cache.save_load(jid, load, kPagedMinions); });
    Deploy& truth = deploys_[jid] = {.lacks_c = c_is_dead_};
    for (int minion = 0; minion < (c_is_dead_ ? 2 : 3); ++minion) {
      const bool failed = world_.chance(25);
      if (failed) truth.failed.push_back(kPagedMinions.at(minion));
      answer(minion, jid, concat(function, R"(, "return": "", "retcode": )", failed ? 1 : 0));
      if (!is_ping && world_.chance(30)) pass_time(world_.pick(60) * kSecond);
    }
  }

  void ship(int master, size_t destination, Duration budget) {
    call(master, kEngine, [&](Cache& cache) {
      const bool is_shipped = cache.ship(destination, budget).finished;
      if (destination == 0 && follow(cache, budget / 4) && is_shipped) {
        deliveries_.at(master).push_back(world_.now);
      }
    });
  }

  // Whether some master had then delivered nothing, and did not for longer than one is waited for.
  bool master_seemed_dead(Time time) const {
    return std::ranges::any_of(deliveries_, [&](const std::vector<Time>& times) {
      const auto next = std::ranges::upper_bound(times, time);
      return next == times.end() || *next - next[-1] > Options().abandon_after;
    });
  }

  void pass_time(Duration duration) {
    world_.now += duration;
    for (int i = 0; i < kMasters; ++i) {
      for (size_t destination = 0; destination < 2 && world_.chance(70); ++destination) {
        ship(i, destination, kSecond);
      }
      if (duration >= kMinute && world_.chance(50))
        call(i, kMaintenance, [](Cache& cache) { upkeep(cache); });
    }
  }

  void settle() {
    for (int turn = 0; turn < 3 * kMasters; ++turn, world_.now += 10 * kSecond) {
      for (size_t destination = 0; destination < 2; ++destination) {
        ship(turn % kMasters, destination, kMinute);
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

  // By `key`, in the order of their arrival, and without repeats.
  std::map<std::string, std::vector<Value>> messages(std::string_view kind,
                                                     std::string_view key) const {
    std::map<std::string, std::vector<Value>> found;
    std::map<std::string_view, std::string> gists;
    for (const std::string& line : lines_) {
      const Value message = Value::trusted(line);
      if (message["kind"].text() != kind) continue;
      std::string gist = concat(message[key].text(), message["jid"].text());
      for (const char* field : {"change", "state", "failed"})
        gist += message["data"][field].bytes();
      const auto [first, is_new] = gists.emplace(message["id"].text(), gist);
      EXPECT_EQ(first->second, gist) << "two messages have one id";
      if (is_new) found[std::string(message[key].text())].push_back(message);
    }
    return found;
  }

  static std::string listing(const std::vector<Value>& messages) {
    std::string all;
    for (const Value message : messages) {
      for (const char* key : {"time", "master", "jid"}) all += concat(message[key].text(), " ");
      for (const char* key : {"change", "state", "failed", "missing", "correction"}) {
        if (message["data"][key]) all += to_json(message["data"][key]) + " ";
      }
      all += "\n";
    }
    return all;
  }

  void check_jobs() const {
    auto told = messages("job", "jid");
    for (const auto& [jid, truth] : deploys_) {
      // A job's messages may be in the queues of two masters.
      std::ranges::stable_sort(told[jid], {}, [](Value each) { return each["time"].text(); });
      SCOPED_TRACE(concat(jid, "\n", listing(told[jid])));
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

  // A pager that takes the messages as they come must open and close once for each spell.
  static void check_failures(const std::vector<Highstate>& runs, const std::vector<Value>& told) {
    int changes = 0;
    std::string truth;
    for (size_t i = 1; i < runs.size(); ++i) {
      changes += runs[i].failed != runs[i - 1].failed;
      truth += concat(iso_time(runs[i].time), runs[i].failed ? " fails\n" : " passes\n");
    }
    SCOPED_TRACE(truth);
    bool is_open = false;
    for (const Value message : told) {
      const std::string_view change = message["data"]["change"].text();
      if (change == "silent" || change == "back") continue;
      const Time time = *parse_time(message["time"].text());
      const bool failed = std::ranges::upper_bound(runs, time, {}, &Highstate::time)[-1].failed;
      EXPECT_EQ(change, failed ? "failing" : "recovered") << "invented";
      const bool differs = std::exchange(is_open, failed) != failed;
      EXPECT_TRUE(differs || message["data"]["correction"].boolean() == true) << "told twice";
      changes -= differs;
    }
    EXPECT_EQ(changes, 0) << "so many changes were not told";
  }

  void check_silences(const std::string& name, const std::vector<Value>& told) const {
    bool is_silent = false;
    for (const Value message : told) {
      const std::string_view change = message["data"]["change"].text();
      if (change != "silent" && change != "back") continue;
      EXPECT_NE(std::exchange(is_silent, change == "silent"), change == "silent") << "told twice";
      if (!is_silent) continue;
      const bool is_true = name == "c" && deploys_.at(std::string(message["jid"].text())).lacks_c;
      EXPECT_TRUE(is_true || master_seemed_dead(*parse_time(message["time"].text()))) << "invented";
    }
    EXPECT_EQ(is_silent, name == "c");
  }

  void check_minions() const {
    auto told = messages("minion", "minion");
    for (const auto& [name, runs] : highstates_) {
      SCOPED_TRACE(concat(name, "\n", listing(told[name])));
      check_failures(runs, told[name]);
      check_silences(name, told[name]);
    }
  }

  conformance::Scratch scratch_;
  World world_;
  std::string path_ = scratch_.path() + "/pager.jsonl";
  std::array<Options, kMasters> options_;
  std::array<std::array<std::optional<Cache>, kProcesses>, kMasters> caches_;
  std::vector<int> at_work_;  // The masters that are in a call.
  bool c_is_dead_ = false;
  std::map<std::string, std::vector<Highstate>> highstates_;
  std::map<std::string, Deploy> deploys_;
  std::array<std::vector<Time>, kMasters> deliveries_;  // When each had shipped its whole spool.
  std::vector<std::string> lines_;                      // msgpack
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
