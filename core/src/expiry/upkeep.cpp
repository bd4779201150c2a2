#include <algorithm>
#include <jobcache/upkeep.hpp>
#include <map>
#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "expiry/age_expiry.hpp"
#include "expiry/base_expiry.hpp"
#include "expiry/policy.hpp"
#include "expiry/size_cap.hpp"
#include "fleet/follower.hpp"
#include "fleet/retired.hpp"
#include "mirrors/shipping.hpp"

namespace jobcache {

struct ExpiryTasks {
  AgeExpiry jobs{Space::kJobs};
  AgeExpiry events{Space::kEvents};
  SizeCap cap;
  BaseExpiry bases;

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
    done &= cap.advance(round, done);
    share(2);
    // Last, since it writes, and a full store must first have its room back.
    return done && round.tidy() && bases.advance(round);
  }

  std::string progress() const {
    ProgressWriter out;
    jobs.save(out);
    events.save(out);
    cap.save(out);
    bases.save(out);
    return out.take();
  }

  void restore(ProgressReader in) {
    if (!in.has_more()) return;
    jobs.restore(in);
    events.restore(in);
    cap.restore(in);
    bases.restore(in);
  }
};

struct ExpiryMemory {
  ExpiryTasks tasks;
  ExpiryClock clock;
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

// The start of the newest job, but for those that a wrong clock may have just dated.
std::optional<Time> last_activity(Core& core, Time now) {
  std::optional<Time> newest;
  core.storage.with_store([&](Store& store) {
    for (const Space space : kExpiringSpaces) {
      for (const Position& job : store.scan({space, true, {now - kHour, {}}, 1})) {
        newest = std::max(newest.value_or(0), job.started);
      }
    }
  });
  return newest;
}

// Goes on where the process before this one stopped. False if there was none.
bool resume(Core& core, ExpiryMemory& memory, const std::vector<MasterNote>& notes) {
  const auto own = std::ranges::find(notes, core.options.master, &MasterNote::master);
  if (own == notes.end() || own->policy.empty()) {
    if (const auto last = last_activity(core, core.now())) memory.clock.advance({*last}, false);
    return false;
  }
  memory.clock = ExpiryClock::unpacked(Value::trusted(own->clock));
  if (!memory.clock.has_begun()) memory.clock.advance({own->time}, false);
  memory.last_round = own->time;
  if (own->policy == policy_of(core.options)) {
    memory.tasks.restore(ProgressReader(Value::trusted(own->progress)));
  }
  return true;
}

void read_clocks(Core& core, ExpiryMemory& memory, const std::vector<MasterNote>& notes) {
  ExpiryClock& clock = memory.clock;
  const bool is_first = !clock.has_begun() && !resume(core, memory, notes);
  const Time now = core.now();
  const Duration gap = clock.advance({now, uptime()}, static_cast<bool>(core.options.clock));
  if (gap > kHour && is_first) {
    log(core.options, LogLevel::kInfo,
        concat("this is the master's first upkeep of the store, so the jobs that it found there "
               "stay up to ",
               duration_text(gap), " longer. `jobcache expire` erases what is due at once"));
  } else if (gap > kHour) {
    log(core.options, LogLevel::kWarning,
        concat("the clock says ", iso_time(now), ", but upkeep cannot tell that the last ",
               duration_text(gap), " really passed, so older jobs stay that much longer. If the ",
               "clock is right, `jobcache expire` erases what is due at once"));
  }
  std::map<std::string, Time> others;
  for (const MasterNote& note : notes) {
    if (note.master != core.options.master && !note.policy.empty()) others[note.master] = note.time;
  }
  clock.compare(others);
  if (clock.lead() <= kHour) return;
  memory.complain(
      core, LogLevel::kWarning,
      concat("master ", in_quotes(clock.slowest_master()), " has stopped, or its clock ",
             "is behind this one's. Until that is clear, expiry goes by its clock"));
}

std::set<std::string> masters_in(const Core& core, const std::vector<MasterNote>& notes) {
  std::set<std::string> masters{core.options.master};
  for (const MasterNote& note : notes) masters.insert(note.master);
  return masters;
}

bool expire_some(Core& core, ExpiryMemory& memory, const std::vector<MasterNote>& notes, Time end) {
  const ExpiryOrder order;
  Round round(core, order, notes, memory.clock);
  compare_masters(core, memory, notes);
  // Taken out, because after a failure its cursors may be ahead of what was erased.
  ExpiryTasks tasks = std::exchange(memory.tasks, {});
  if (round.now < memory.last_round) tasks = {};
  const bool is_new_hour = std::exchange(memory.last_round, round.now) / kHour != round.now / kHour;
  const auto left = [end] { return std::max<Duration>(end - steady_time(), 0); };
  const bool done = tasks.advance(round, left());
  memory.tasks = std::move(tasks);
  erase_old_notes(core, notes, memory.clock, {});
  if (is_new_hour) delete_retired(core, masters_in(core, notes));
  round.allow(left());
  return round.tidy() && done;
}

bool expire_and_note(Core& core, ExpiryMemory& memory, Time end) {
  const std::vector<MasterNote> notes = read_notes(core);
  read_clocks(core, memory, notes);
  std::optional<bool> done;
  attempt(core, memory, "expiry", [&] { return *(done = expire_some(core, memory, notes, end)); });
  // A wrong setting stops expiry, and must not stop the rest.
  if (!done) attempt(core, memory, "tidying", [&] { return tidy_store(core, end, false); });
  attempt(core, memory, "noting this master in the store", [&] {
    write_note(core, notes, memory.clock, memory.tasks.progress());
    return true;
  });
  return done.value_or(false);
}

}  // namespace

ExpiryReport expire(Cache& cache, const ExpiryOrder& order) {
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
  Round round(core, order, notes, {});
  try {
    if (!order.dry_run) follow_to_the_end(core);
  } catch (const Error& error) {  // The store may be full. No job that is not folded will go.
    log(core.options, LogLevel::kInfo, concat("the follower is left behind: ", error.what()));
  }
  ExpiryTasks tasks;
  // Room is given back between steps. They grow, since a damaged store cannot keep all progress.
  for (Duration step = 10 * kSecond; !tasks.advance(round, step); step += step / 8) {
    round.allow(step);
    round.tidy();
  }
  if (!order.dry_run) {
    erase_old_notes(core, all_notes, {}, order.forget_master);
    delete_retired(core, masters_in(core, notes));
  }
  round.allow(kNever);
  round.tidy();
  return round.report();
}

bool upkeep(Cache& cache, Duration budget) {
  Core& core = cache.core();
  budget = std::max<Duration>(budget, 0);
  const Time end = later(steady_time(), budget);
  std::shared_ptr<ExpiryMemory> memory = core.expiry_memory.exchange(nullptr);
  if (!memory) memory = std::make_shared<ExpiryMemory>();

  bool done = attempt(core, *memory, "draining the spool",
                      [&] { return drain_in_upkeep(cache, budget / 2).finished; });
  done &= attempt(core, *memory, "following the feed", [&] { return follow(core, budget / 4); });
  done &= attempt(core, *memory, "expiry", [&] { return expire_and_note(core, *memory, end); });
  core.expiry_memory.store(std::move(memory));
  return done;
}

}  // namespace jobcache
