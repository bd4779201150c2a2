#include <jobcache/upkeep.hpp>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "upkeep/age_expiry.hpp"
#include "upkeep/policy_notes.hpp"
#include "upkeep/size_cap.hpp"

namespace jobcache {

struct ExpiryTasks {
  AgeExpiry jobs{Space::kJobs};
  AgeExpiry events{Space::kEvents};
  SizeCap cap;

  // Each part has a share of its own, so that a backlog in one starves no other.
  bool advance(Round& round, Duration budget) {
    const Time end = later(steady_time(), budget);
    const auto share = [&](int parts) {
      round.allow(std::max<Duration>(end - steady_time(), 0) / parts);
    };
    share(3);
    bool done = events.advance(round);
    share(2);
    done &= jobs.advance(round);
    share(2);
    done &= cap.advance(round);
    return done;
  }
};

struct ExpiryMemory {
  ExpiryTasks tasks;
  Time last_round = 0;
  std::map<std::string, Time> logged;

  // Upkeep runs every minute, and what is wrong tends to stay so: it is said once an hour.
  void complain(const Core& core, LogLevel level, const std::string& message) {
    const Time now = core.now();
    std::erase_if(logged, [now](const auto& line) { return std::abs(now - line.second) >= kHour; });
    if (logged.emplace(message, now).second) log(core.options, level, message);
  }
};

namespace {

// Runs one part of upkeep. Its failure is logged, and stops no other part.
bool attempt(Core& core, ExpiryMemory& memory, std::string_view what,
             const std::function<bool()>& part) {
  try {
    return part();
  } catch (const Error& error) {
    const bool passes = error.code() == Error::kUnavailable;
    memory.complain(core, passes ? LogLevel::kInfo : LogLevel::kError,
                    concat(what, passes ? " is put off: " : " failed: ", error.what()));
  } catch (const std::exception& error) {
    memory.complain(core, LogLevel::kError, concat(what, " failed: ", error.what()));
  }
  return false;
}

void compare_policies(Core& core, ExpiryMemory& memory) {
  const std::vector<std::string> others = note_policy(core);
  if (others.empty()) return;
  memory.complain(core, LogLevel::kWarning,
                  concat("this master shares its store but not its retention policy with ",
                         printable(join(others, ", ")),
                         ", so the strictest one wins; compare them with `jobcache stats`"));
}

bool expire_some(Core& core, ExpiryMemory& memory, Time end) {
  const ExpiryOrder order;
  Round round(core, order);
  // Taken out, because after a failure its cursors may be ahead of what was erased.
  ExpiryTasks tasks = std::exchange(memory.tasks, {});
  if (round.now < memory.last_round) tasks = {};
  memory.last_round = round.now;
  const auto left = [end] { return std::max<Duration>(end - steady_time(), 0); };
  const bool done = tasks.advance(round, left());
  memory.tasks = std::move(tasks);

  attempt(core, memory, "noting the retention policy", [&] {
    compare_policies(core, memory);
    return true;
  });
  round.allow(left());
  return round.tidy() && done;
}

}  // namespace

ExpiryReport expire(Cache& cache, const ExpiryOrder& order) {
  constexpr Duration kStep = 10 * kSecond;
  Round round(cache.core(), order);
  ExpiryTasks tasks;
  for (bool done = false; !done;) {
    done = tasks.advance(round, kStep);
    if (done && !order.dry_run) clear_old_notes(cache.core());
    round.allow(done ? kNever : kStep);
    round.tidy();
  }
  return round.report();
}

bool upkeep(Cache& cache, Duration budget) {
  Core& core = cache.core();
  budget = std::max<Duration>(budget, 0);
  const Time end = later(steady_time(), budget);
  std::shared_ptr<ExpiryMemory> memory = core.expiry_memory.exchange(nullptr);
  if (!memory) memory = std::make_shared<ExpiryMemory>();

  bool done = attempt(core, *memory, "draining the spool",
                      [&] { return cache.drain(budget / 2).finished; });
  done &= attempt(core, *memory, "expiry", [&] { return expire_some(core, *memory, end); });
  core.expiry_memory.store(std::move(memory));
  return done;
}

}  // namespace jobcache
