#include <algorithm>
#include <jobcache/upkeep.hpp>
#include <map>

#include "base/log.hpp"
#include "base/text.hpp"
#include "expiry/age_expiry.hpp"
#include "expiry/base_expiry.hpp"
#include "expiry/clock_guard.hpp"
#include "expiry/policy.hpp"
#include "expiry/size_cap.hpp"
#include "expiry/tallying.hpp"

namespace jobcache {

struct ExpiryTasks {
  AgeExpiry jobs{Space::kJobs};
  AgeExpiry events{Space::kEvents};
  SizeCap cap;
  BaseExpiry bases;
  Tallying tallies;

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
    share(2);
    // Last, since they write, and a full store must first have its room back.
    return done && round.tidy() && bases.advance(round) && tallies.advance(round);
  }
};

struct ExpiryMemory {
  ExpiryTasks tasks;
  ClockGuard clock;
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

void compare_masters(Core& core, ExpiryMemory& memory, const std::vector<MasterNote>& notes) {
  const Time now = core.now();
  const std::string policy = policy_of(core.options);
  std::vector<std::string> others;
  for (const MasterNote& note : notes) {
    if (note.master == core.options.master || note.policy.empty()) continue;
    if (note.is_current(now)) {
      if (note.policy != policy) others.push_back(note.master);
    } else if (!core.options.rules.empty()) {
      memory.complain(
          core, LogLevel::kWarning,
          concat("master ", in_quotes(note.master), " was last heard of at ", iso_time(note.time),
                 ", so jobs that its spool may hold a part of are ",
                 "kept longer. If it is gone for good, name it to `jobcache expire ",
                 "--forget-master`"));
    }
  }
  if (others.empty()) return;
  memory.complain(core, LogLevel::kWarning,
                  concat("this master shares its store but not its retention policy with ",
                         printable(join(others, ", ")),
                         ", so the strictest one wins; compare them with `jobcache stats`"));
}

bool expire_some(Core& core, ExpiryMemory& memory, Time end) {
  memory.clock.note_round(core.now());
  const std::vector<MasterNote> notes = read_notes(core);
  const auto reason_to_wait = memory.clock.check(core, notes);
  // A store that is too full for the note must still be emptied.
  attempt(core, memory, "noting this master in the store", [&] {
    write_note(core, notes, memory.clock.hold_until());
    return true;
  });
  const ExpiryOrder order;
  Round round(core, order, notes);
  if (reason_to_wait) {
    memory.complain(core, LogLevel::kError, *reason_to_wait);
    return true;
  }
  compare_masters(core, memory, notes);
  // Taken out, because after a failure its cursors may be ahead of what was erased.
  ExpiryTasks tasks = std::exchange(memory.tasks, {});
  if (round.now < memory.last_round) tasks = {};
  memory.last_round = round.now;
  const auto left = [end] { return std::max<Duration>(end - steady_time(), 0); };
  const bool done = tasks.advance(round, left());
  memory.tasks = std::move(tasks);
  erase_old_notes(core, notes, {});
  round.allow(left());
  return round.tidy() && done;
}

}  // namespace

ExpiryReport expire(Cache& cache, const ExpiryOrder& order) {
  constexpr Duration kStep = 10 * kSecond;
  Core& core = cache.core();
  std::vector<MasterNote> notes = read_notes(core);
  const auto is_forgotten = [&](const MasterNote& note) {
    return note.master == order.forget_master;
  };
  if (!order.forget_master.empty() && std::ranges::none_of(notes, is_forgotten)) {
    throw Error(Error::kInvalid,
                concat("the store knows no master ", in_quotes(order.forget_master),
                       "; give its id as the log of another master names it"));
  }
  const std::vector<MasterNote> all_notes = notes;
  std::erase_if(notes, is_forgotten);
  Round round(core, order, notes);
  ExpiryTasks tasks;
  for (bool done = false; !done;) {
    done = tasks.advance(round, kStep);
    if (done && !order.dry_run) erase_old_notes(core, all_notes, order.forget_master);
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
