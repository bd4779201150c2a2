// Draining and shipping: the store's spool, then the follower, then each mirror.
#include "mirrors/shipping.hpp"

#include <algorithm>
#include <exception>

#include "base/text.hpp"
#include "fleet/follower.hpp"
#include "mirrors/job_messages.hpp"
#include "mirrors/minion_messages.hpp"
#include "mirrors/outlets.hpp"

namespace jobcache {
namespace {

// Queues the messages that are due, for one step at least. False if some may be left.
bool tell_mirror(Core& core, size_t index, Time deadline, Pace pace, DrainReport& report) {
  const Mirror& mirror = core.options.mirrors[index];
  const auto tell_all = [&](Mirror::Send topic, const std::function<Told()>& step) {
    if (!subscribes(core.options, mirror, topic)) return true;
    Told told = step();
    while (told == Told::kSome && steady_time() < deadline) told = step();
    report.out_of_time |= told == Told::kSome;
    return told == Told::kAll;
  };
  const bool minions =
      tell_all(Mirror::kMinions, [&] { return tell_of_minions(core, index, pace); });
  return tell_all(Mirror::kJobs, [&] { return tell_of_jobs(core, index, pace); }) && minions;
}

// What is in the queue goes out even if no more can be put there.
void drain_mirror(Core& core, size_t index, Duration budget, Pace pace, DrainReport& report) {
  const Time start = steady_time();
  std::exception_ptr failure;
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      report.finished = false;
      if (error.code() != Error::kUnavailable) failure = std::current_exception();
    }
  };
  const bool as_shipper = pace == Pace::kShipper;
  attempt([&] {
    core.storage.with_mirror(index, [&](MirrorQueue& mirror) {  // Throws if it is read-only.
      const StoreHealth& health = mirror.spool.health();
      if (pace == Pace::kUpkeep && health.has_shipper(health.state())) pace = Pace::kShipper;
    });
    report.finished &= tell_mirror(core, index, start + budget / 2, pace, report);
  });
  const int64_t drained = report.drained;
  report.finished &= drain_in_turns(start + budget, [&](Time end) {
    Shipped state{};
    core.storage.with_mirror(index, [&](MirrorQueue& mirror) {
      const auto outlet = [&]() -> Outlet& { return outlet_of(mirror, core.options); };
      state = mirror.spool.drain(outlet, end, as_shipper, report);
      // The engine is about to send them, which is worth a wait.
      const StoreHealth::State health = mirror.spool.health().state();
      if (state == Shipped::kPaused && pace == Pace::kNow && health.down == 0 &&
          mirror.spool.health().has_shipper(health)) {
        state = Shipped::kBusy;
      }
    });
    return state;
  });
  if (report.drained > drained &&
      subscribes(core.options, core.options.mirrors[index], Mirror::kMinions)) {
    attempt([&] { note_changes_sent(core, index); });
  }
  if (failure) std::rethrow_exception(failure);
}

DrainReport drain_all(Core& core, Duration budget, Pace pace) {
  const Options& options = core.options;
  const Time deadline = steady_time() + budget;
  DrainReport report;
  std::exception_ptr store_down;
  try {
    report = core.storage.drain(budget, false);
    const auto needs_follower = [&](const Mirror& mirror) {
      return subscribes(options, mirror, Mirror::kMinions);
    };
    if (std::ranges::any_of(options.mirrors, needs_follower) &&
        !follow(core, (deadline - steady_time()) / 2, pace != Pace::kNow)) {
      report.finished = false;
      report.out_of_time = true;
    }
  } catch (const Error&) {
    store_down = std::current_exception();
  }
  // Each has a share of the time, so that a slow one starves no other.
  for (size_t index = 0; index < options.mirrors.size(); ++index) {
    const auto left = static_cast<Duration>(options.mirrors.size() - index);
    try {
      drain_mirror(core, index, (deadline - steady_time()) / left, pace, report);
    } catch (const Error& error) {
      report.finished = false;
      // The spool has logged an outage, and a mistake in the mirror's settings.
      if (error.code() == Error::kFailed) {
        log(options, LogLevel::kError, concat("a mirror's messages wait: ", error.what()));
      }
    }
  }
  if (store_down) std::rethrow_exception(store_down);
  return report;
}

}  // namespace

DrainReport Cache::drain(Duration budget) { return drain_all(*core_, budget, Pace::kNow); }

DrainReport drain_in_upkeep(Cache& cache, Duration budget) {
  return drain_all(cache.core(), budget, Pace::kUpkeep);
}

DrainReport Cache::ship(size_t destination, Duration budget) {
  if (destination >= destinations()) {
    throw Error(Error::kInvalid,
                concat("there is no destination ", destination, "; 0 is the store, ",
                       "and there are ", core_->options.mirrors.size(), " mirrors"));
  }
  if (destination == 0) return core_->storage.drain(budget, true);
  DrainReport report;
  drain_mirror(*core_, destination - 1, budget, Pace::kShipper, report);
  return report;
}

void Cache::queue_rejected() { core_->storage.queue_rejected(); }

size_t Cache::destinations() const { return 1 + core_->options.mirrors.size(); }

std::vector<Backlog> backlogs_with_untold(Core& core) {
  std::vector<Backlog> backlogs = core.storage.backlogs();
  for (size_t i = 1; i < backlogs.size(); ++i) {
    const Mirror& mirror = core.options.mirrors[i - 1];
    Untold untold{backlogs[i].facts, backlogs[i].oldest};
    try {
      if (subscribes(core.options, mirror, Mirror::kJobs)) count_untold_jobs(core, mirror, untold);
      if (subscribes(core.options, mirror, Mirror::kMinions))
        count_untold_changes(core, mirror, untold);
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable) throw;
    }
    backlogs[i].facts = untold.messages;
    backlogs[i].oldest = untold.oldest;
  }
  return backlogs;
}

}  // namespace jobcache
