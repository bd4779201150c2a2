#include "cluster.hpp"

#include <algorithm>
#include <cstring>
#include <jobcache/fleet.hpp>
#include <jobcache/questions.hpp>
#include <jobcache/upkeep.hpp>
#include <set>

#include "base/packer.hpp"
#include "base/text.hpp"
#include "spool/queue.hpp"

namespace jobcache::simulation {
namespace {

constexpr int kSteps = 80;
constexpr char kPing[] = "test.ping";  // The only function whose jobs may expire during a run.

// Short enough that jobs expire in the middle of a run.
std::vector<Rule> short_rules() {
  return {{.origins = {Origin::kForeign}, .keep = 5 * kMinute},
          {.functions = {kPing}, .keep = 5 * kMinute},
          {.functions = {"pkg.*"}, .outcome = Rule::Outcome::kFailed, .keep = 30 * kDay}};
}

std::string noise(World& world, size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
    const uint64_t word = world.random();
    std::memcpy(&bytes[i], &word, sizeof word);
  }
  return bytes;
}

std::string a_return(const std::string& jid, const std::string& function, const std::string& minion,
                     bool failed, const std::string& value, bool scheduled) {
  MapPacker map;
  map["id"].text(minion);
  map["jid"].text(jid);
  map["fun"].text(function);
  map["retcode"].integer(failed ? 1 : 0);
  map["success"].boolean(!failed);
  map["return"].text(value);
  if (scheduled) {
    map["tgt"].text(minion);
    map["schedule"].text("hourly");
  }
  return map.take();
}

}  // namespace

Cluster::Cluster(uint64_t seed, OldFault fault) : world_(seed, scratch_.url("file"), fault) {
  for (int i = 0; i < kMasters; ++i) {
    Master& master = masters_.at(i);
    master.runs_shipper = world_.chance(75);
    master.options = {
        .url = concat("simulated://", i),
        .plugin_dirs = {PLUGIN_FOLDER},
        .spool_dir = concat(scratch_.path(), "/spool", i),
        // Then a large return comes near the cap, and keeps only its outcome.
        .spool_max_size = world_.chance(30) ? int64_t{kTooLargeForTheStore} * 6 / 5 : 0,
        .master = concat("master", i),
        .keep = 7 * kDay,
        .rules = short_rules(),
        .clock = [this, &master] { return world_.now + master.clock_error; },
        .write_behind = static_cast<WriteBehind>(world_.pick(3))};
  }
}

// Whether the call returned. A process that is killed starts again at its next call.
bool Cluster::call(int master, Process process, const std::function<void(Cache&)>& use) {
  std::optional<Cache>& cache = masters_.at(master).processes.at(process);
  if (!cache) cache.emplace(masters_.at(master).options);
  try {
    use(*cache);
    return true;
  } catch (const Killed&) {
    cache.reset();
  } catch (const Error& error) {
    const bool writes = process == kWorker || process == kOtherWorker;
    if (writes && error.code() != Error::kFailed)
      broken_.push_back(concat("refused: ", error.what()));
  }
  return false;
}

void Cluster::publish(int master) {
  Run run{.function = std::array{kPing, "cmd.run", "pkg.upgrade"}.at(world_.pick(3)),
          .minions = {"a", "b", "c"}};
  const bool published = call(master, any_worker(), [&](Cache& cache) {
    run.jid = cache.new_jid();
    MapPacker load;
    load["fun"].text(run.function);
    load["tgt"].text("*");
    cache.save_load(run.jid, load.take(), run.minions);
  });
  if (published) runs_.push_back(std::move(run));
}

void Cluster::schedule(int master) {
  Run run{.function = "cmd.run", .minions = {"a"}, .scheduled = true};
  if (!call(master, any_worker(), [&](Cache& cache) { run.jid = cache.new_jid(); })) return;
  const bool failed = world_.chance(20);
  send(master, run, "a", {a_return(run.jid, run.function, "a", failed, "done", true), failed});
  runs_.push_back(std::move(run));
}

// A first answer, the same again, or one that differs.
void Cluster::answer(int master, Run& run) {
  const std::string& minion = run.minions.at(world_.pick(run.minions.size()));
  const std::vector<Sent>& before = run.returns[minion];
  if (!before.empty() && world_.chance(60)) return send(master, run, minion, before.back());
  const bool failed = world_.chance(before.empty() ? 10 : 50);
  const size_t size = world_.pick(500) == 0 ? kTooLargeForTheStore : 16;
  send(master, run, minion,
       {a_return(run.jid, run.function, minion, failed, noise(world_, size), run.scheduled),
        failed});
}

void Cluster::send(int master, Run& run, const std::string& minion, Sent sent) {
  sent.master = master;
  sent.acknowledged =
      call(master, any_worker(), [&](Cache& cache) { cache.save_return(sent.payload); });
  run.returns[minion].push_back(std::move(sent));
}

void Cluster::pass_time(Duration duration) {
  world_.now += duration;
  for (int i = 0; i < kMasters; ++i) {
    if (masters_.at(i).runs_shipper && world_.chance(70)) {
      call(i, kShipper, [](Cache& cache) {
        cache.ship(0, kSecond);
        follow(cache, kSecond / 4);
      });
    }
    if (duration >= kMinute && world_.chance(70)) {
      call(i, kMaintenance, [](Cache& cache) { upkeep(cache); });
    }
  }
}

// It has taken up the oldest generation, and never goes on.
void Cluster::stop_a_shipper(int master) {
  const Options& options = masters_.at(master).options;
  LogLines log;
  const Queue queue(options.spool_dir + "/store", false, options, log);
  const std::vector<std::string> names = queue.generations();
  if (names.empty()) return;
  world_.writes_to_live = 0;
  Generation& held = stopped_.emplace_back(queue.open(names.front(), O_RDWR).value());
  if (auto lock = held.lock_for_shipping()) locks_.push_back(std::move(*lock));
}

void Cluster::step() {
  const int master = world_.pick(kMasters);
  world_.writes_to_live = world_.chance(8) ? 1 + world_.pick(8) : 0;
  const auto recent = [this]() -> Run& {
    return runs_.end()[-1 - world_.pick(std::min<size_t>(runs_.size(), 3))];
  };
  const int action = world_.pick(100);
  if (action < 8 || runs_.empty()) {
    publish(master);
  } else if (action < 50) {
    for (int burst = 1 + world_.pick(2); burst > 0; --burst) answer(master, recent());
  } else if (action < 55) {
    for (int burst = 1 + world_.pick(4); burst > 0; --burst) schedule(master);
  } else if (action < 65) {
    check_verdict(master, recent());
  } else if (action < 75) {
    pass_time(world_.pick(2000) * kMillisecond);
  } else if (action < 83) {
    pass_time((1 + world_.pick(8)) * kMinute);
  } else if (action < 84) {
    stop_a_shipper(master);
  } else if (action < 95) {
    world_.links.at(master) = static_cast<Link>(world_.chance(30) ? 0 : world_.pick(8));
  } else if (action < 97) {
    ++world_.restarts;
  } else {
    const Duration errors[] = {0, 0, 3 * kSecond, -3 * kSecond, 365 * kDay};
    masters_.at(master).clock_error = errors[world_.pick(std::size(errors))];
  }
}

void Cluster::expect(bool holds, const Run& run, const std::string& promise) {
  if (!holds) broken_.push_back(concat(run.function, " ", run.jid, ": ", promise));
}

// A master need not know what waits in another's spool, but must know all that it acknowledged.
void Cluster::check_verdict(int master, const Run& run) {
  Verdict verdict = Verdict::kUnreachable;
  call(master, kMaintenance,
       [&](Cache& cache) { verdict = status(cache, {{run.jid}}).at(0).verdict; });
  if (verdict != Verdict::kSucceeded || run.function == kPing) return;
  for (const std::string& minion : run.minions) {
    std::set<std::string> own;
    bool may_have_succeeded = false;
    if (run.returns.contains(minion)) {
      for (const Sent& sent : run.returns.at(minion)) {
        may_have_succeeded |= !sent.failed;
        if (!sent.acknowledged || sent.master != master) continue;
        expect(!sent.failed, run, "falsely green: a minion failed");
        own.insert(sent.payload);
      }
    }
    expect(may_have_succeeded && own.size() <= 1, run, "falsely green");
  }
}

void Cluster::check_kept(Cache& reader, const Run& run) {
  if (run.function == kPing) return;
  const Status state = status(reader, {{run.jid}}).at(0);
  std::map<std::string, Return> stored;
  if (state.known) reader.returns(run.jid, {}, [&](Return& each) { stored[each.minion] = each; });
  for (const auto& [minion, all] : run.returns) {
    const bool conflict = std::ranges::count(state.conflicting, minion) > 0;
    const auto is_stored = [&, &minion = minion](const Sent& sent) {
      if (!stored.contains(minion)) return false;
      const Return& kept = stored.at(minion);
      return kept.succeeded != sent.failed &&
             (sent.payload.size() >= kTooLargeForTheStore ? kept.withheld != Withheld::kNo
                                                          : kept.payload == sent.payload);
    };
    const auto differs = [&all = all](const Sent& sent) { return sent.payload != all[0].payload; };
    expect(!conflict || std::ranges::any_of(all, differs), run, "a repeat became a conflict");
    for (const Sent& sent : all) {
      if (!sent.acknowledged) continue;
      expect(std::ranges::any_of(all, is_stored), run, "an acknowledged return is lost");
      expect(is_stored(sent) || conflict || !stored.contains(minion), run, "a conflict is lost");
      expect(!sent.failed || state.verdict != Verdict::kSucceeded, run, "falsely green");
    }
  }
}

void Cluster::heal() {
  world_.links = {};
  world_.writes_to_live = 0;
  for (int i = 0; i < kMasters; ++i) {
    masters_.at(i).clock_error = 0;
    bool finished = false;
    for (int tries = 0; tries < 5 && !finished; ++tries, world_.now += kMinute) {
      call(i, kMaintenance, [&](Cache& cache) { finished = cache.drain(kMinute).finished; });
    }
    if (!finished) broken_.emplace_back("a spool never empties");
  }
}

std::vector<std::string> Cluster::run() {
  publish(0);
  for (int i = 0; i < kMasters; ++i) call(i, kMaintenance, [](Cache& cache) { upkeep(cache); });
  for (int i = 0; i < kSteps; ++i) step();
  heal();
  Cache reader({.url = world_.url});
  std::set<std::string> jids;
  for (const Run& run : runs_) {
    expect(jids.insert(run.jid).second, run, "a jid was drawn twice");
    check_kept(reader, run);
  }
  return broken_;
}

}  // namespace jobcache::simulation
