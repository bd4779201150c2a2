// State runs under the same faults, and with peers that act while a process stalls in any call.
#include <gtest/gtest.h>

#include <jobcache/ask.hpp>
#include <jobcache/fleet.hpp>
#include <jobcache/upkeep.hpp>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "bases/coded_store.hpp"
#include "conformance/scratch.hpp"
#include "expiry/base_expiry.hpp"
#include "facts/seal.hpp"
#include "world.hpp"

namespace jobcache::simulation {
namespace {

class BaseUsers {
 public:
  BaseUsers(uint64_t seed, OldFault fault) : world_(seed, scratch_.url("file"), fault) {
    max_size_ = world_.chance(30) ? 3000 : 0;
    for (int i = 0; i < kMasters; ++i) {
      options_.at(i) = {.url = concat("simulated://", i),
                        .plugin_dirs = {PLUGIN_FOLDER},
                        .spool_dir = concat(scratch_.path(), "/spool", i),
                        .master = concat("master", i),
                        .keep = kSecond,
                        .rules = {{.functions = {kKept}, .keep = 1000 * kDay}},
                        .write_behind = static_cast<WriteBehind>(world_.pick(3))};
      options_.at(i).max_size = max_size_;
    }
    world_.splits_puts = true;
    world_.meanwhile = [this] {
      if (busy_.size() > 2 || !world_.chance(12)) return;
      world_.now += world_.chance(50) ? 2 * kSecond : 0;
      const bool writes = !repairing_ && world_.chance(30);
      writes ? send(new_run()) : expire_on(world_.pick(kMasters));
    };
  }

  // Gives each promise that was broken.
  std::string run() {
    for (int i = 0; i < 30; ++i) step();
    world_.meanwhile = nullptr;
    for (int i = 0; i < kMasters; ++i) {
      bool finished = false;
      for (int tries = 0; tries < 5 && !finished; ++tries) {
        calm();
        call(i, kUpkeep, [&](Cache& cache) { finished = cache.drain(kMinute).finished; });
      }
    }
    expire_on(0);
    std::string broken;
    for (const Run& run : runs_) broken += check(run);
    world_.now += 2000 * kDay;
    for (int i = 0; i < kMasters; ++i) expire_on(i);
    return list_bases(store_).empty() ? broken : broken + "a base outlives its returns\n";
  }

 private:
  static constexpr char kKept[] = "state.highstate";
  enum Process { kWorker, kUpkeep, kProcesses };

  struct Run {
    std::string jid, minion, payload;
    bool kept = false;
    bool acknowledged = false;
    bool last_acknowledged = false;
  };

  // Now and then as one more return of the last job.
  size_t new_run() {
    Run run{concat("job", runs_.size()), concat("minion", runs_.size())};
    run.kept = world_.chance(15);
    if (!runs_.empty() && world_.chance(25)) {
      run.jid = runs_.back().jid;
      run.kept = runs_.back().kept;
    }
    const int tree = world_.pick(2);
    MapPacker states;
    for (int i = 0; i < 12; ++i) {
      const std::string name = concat("/srv/", run.minion, "/", hex(hash(concat(tree, i))));
      MapPacker state;
      state["result"].boolean(true);
      state["__sls__"].string(concat("tree", tree));
      state["duration"].number(world_.pick(9000) / 1000.0);
      states[concat("file_|-", i, "_|-", name, "_|-managed")].raw(state.take());
    }
    // Only a few runs have this one, so a base may outlast all that had it.
    states[concat("file_|-rare_|-", runs_.size() / 4, "_|-managed")]
        .map(1)
        .string("result")
        .boolean(true);
    MapPacker load;
    load["jid"].text(run.jid);
    load["id"].text(run.minion);
    load["tgt"].text(run.minion);
    load["fun"].text(run.kept ? kKept : "state.apply");
    load["return"].raw(states.take());
    run.payload = load.take();
    runs_.push_back(std::move(run));
    return runs_.size() - 1;
  }

  bool call(int master, Process process, const std::function<void(Cache&)>& use) {
    std::optional<Cache>& cache = processes_.at(master).at(process);
    if (std::ranges::count(busy_, master) > 0) return false;  // Its locks would be waited for.
    if (!cache) cache.emplace(options_.at(master));
    busy_.push_back(master);
    bool returned = false;
    try {
      use(*cache);
      returned = true;
    } catch (const Killed&) {
      cache.reset();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is just not acknowledged.
    }
    busy_.pop_back();
    return returned;
  }

  void send(size_t index) {
    const std::string payload = runs_[index].payload;
    const bool done =
        call(world_.pick(kMasters), kWorker, [&](Cache& cache) { cache.save_return(payload); });
    runs_[index].acknowledged |= done;
    runs_[index].last_acknowledged = done;
  }

  void expire_on(int master) {
    call(master, kUpkeep, [](Cache& cache) { expire(cache, {}); });
  }

  void calm() {
    world_.links = {};
    world_.writes_to_live = 0;
    world_.now += kMinute;
  }

  // One copy of a base is lost, and the last job gains a damaged record, for which it is rewritten.
  void damage_and_repair() {
    calm();
    if (const auto ids = list_bases(store_); !ids.empty()) {
      const StoredBase base = read_base(store_, ids[world_.pick(ids.size())]);
      Erasure first{Space::kNotes, concat("base ", hex(base.id), "/0"), INT64_MAX};
      if (base.has_first && base.has_second) {
        world_.chance(50) ? store_.erase({&first, 1}) : store_.put_spare(hex(base.id), "rot");
      }
    }
    const Fact unsealed =
        new_fact(Space::kJobs, Kind::kEndTime, runs_.back().jid, {}, {world_.now});
    store_.put({&unsealed, 1});
    repairing_ = true;
    call(0, kUpkeep, [](Cache& cache) {
      ask(cache, "verify", Packer().map(1).string("repair").boolean(true).bytes(), {[](auto) {}});
    });
    repairing_ = false;
  }

  void step() {
    const int master = world_.pick(kMasters);
    world_.writes_to_live = world_.chance(25) ? 1 + world_.pick(10) : 0;
    const int action = world_.pick(100);
    if (action < 40 || runs_.empty()) {
      send(new_run());
      if (!runs_.back().acknowledged) send(runs_.size() - 1);
    } else if (action < 48) {
      send(world_.pick(runs_.size()));
    } else if (action < 62) {
      call(master, kUpkeep, [](Cache& cache) {
        cache.ship(0, kSecond);
        follow(cache, kSecond / 4);
      });
    } else if (action < 70) {
      call(master, kUpkeep, [](Cache& cache) { upkeep(cache); });
    } else if (action < 73) {
      call(master, kUpkeep, [](Cache& cache) { scrub_bases(cache.core()); });
    } else if (action < 80) {
      expire_on(master);
    } else if (action < 90) {
      world_.now += world_.chance(20) ? 15 * kHour : 3 * kSecond;
    } else if (action < 97) {
      world_.links.at(master) = static_cast<Link>(world_.chance(50) ? 0 : world_.pick(8));
    } else {
      damage_and_repair();
    }
  }

  std::string check(const Run& run) {
    const Kinds returns = kinds(Kind::kReturn);
    const auto found =
        CodedStore(store_).read({Space::kJobs, {&run.jid, 1}, returns, returns, {&run.minion, 1}});
    const bool must_stay = run.acknowledged && run.kept && max_size_ == 0;
    const bool sound =
        !found.empty() && intact(found[0], true) && payload_of(found[0]) == run.payload;
    if (sound || !(must_stay || (run.last_acknowledged && !found.empty()))) return {};
    return concat(run.minion, found.empty() ? " is lost\n" : " has lost its base\n");
  }

  conformance::Scratch scratch_;
  World world_;
  LogLines log_;
  Store store_{world_.url, {}, log_};
  int64_t max_size_ = 0;
  std::array<Options, kMasters> options_;
  std::array<std::array<std::optional<Cache>, kProcesses>, kMasters> processes_;
  std::vector<int> busy_;
  bool repairing_ = false;
  std::vector<Run> runs_;
};

#ifdef __SANITIZE_ADDRESS__
constexpr uint64_t kSeedsWithBases = 20;
#else
constexpr uint64_t kSeedsWithBases = 60;
#endif

TEST(Simulation, NoExpirySizeCapKillOrRepairPartsAReturnFromItsBase) {
  const char* chosen = std::getenv("JOBCACHE_SEED");  // NOLINT(concurrency-mt-unsafe)
  const uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  for (uint64_t seed = first; seed < first + (chosen != nullptr ? 1 : kSeedsWithBases); ++seed) {
    EXPECT_EQ(BaseUsers(seed, OldFault::kNone).run(), "") << "JOBCACHE_SEED=" << seed;
  }
}

TEST(Simulation, FindsAWriterThatTrustsABaseWhichHasGone) {
  uint64_t seed = 0;
  while (BaseUsers(seed, OldFault::kBasesLookOpen).run().find("its base") == std::string::npos) {
    ASSERT_LT(++seed, 300);
  }
}

}  // namespace
}  // namespace jobcache::simulation
