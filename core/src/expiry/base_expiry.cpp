#include "expiry/base_expiry.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/log.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "slices/slices.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr Duration kRestForEachBase = 10 * kSecond;
constexpr Duration kLongestBaseRest = kHour;

// A long history has many bases. Those in use then take turns to be checked, about so many an hour.
constexpr uint64_t kBasesCheckedInTurn = 64;

void leave_for_their_turn(Core& core, std::vector<uint64_t>& ids, Time deadline) {
  const uint64_t turns = ids.size() / kBasesCheckedInTurn;
  if (turns < 2) return;
  const auto used = bases_in_use(core, std::max<Duration>(deadline - steady_time(), 0));
  const uint64_t turn = core.now() / kHour % turns;
  std::erase_if(ids, [&](uint64_t id) { return id % turns != turn && used && used->contains(id); });
}

}  // namespace

bool BaseExpiry::advance(Round& round) {
  if (round.is_dry() || round.now < rest_until_) return true;
  // The return that a younger base was made from is still there.
  const Duration grace =
      round.core.options.max_size > 0 ? 0 : std::min(round.retention.shortest(Space::kJobs), kDay);
  return advance(round.core, grace, round.deadline());
}

void BaseExpiry::finish(Core& core) { BaseExpiry().advance(core, 0, kNever); }

bool BaseExpiry::advance(Core& core, Duration grace, Time deadline) {
  do {
    if (!pass_) {
      std::vector<uint64_t> ids;
      core.storage.with_store([&ids](Store& store) {
        if (store.may_hold_bases()) ids = list_bases(store);
      });
      const int64_t count = std::ssize(ids);
      leave_for_their_turn(core, ids, deadline);
      pass_ = Pass{count, std::move(ids)};
    }
    for (std::vector<uint64_t>& ids = pass_->unchecked; !ids.empty();) {
      check(core, ids.back(), grace);
      ids.pop_back();
      if (!ids.empty() && steady_time() >= deadline) return false;
    }
    if (const Duration wait = pass_->not_before - steady_time(); wait > 0) {
      if (steady_time() >= deadline) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(wait));
    }
    if (!ask_digests(core, deadline)) return false;
    for (const auto& [id, unused] : std::map(pass_->unused)) {
      if (unused.was_closed && !read_jobs_of_its_time(core, id, deadline)) return false;
    }
    const Duration rest = std::min(pass_->bases * kRestForEachBase, kLongestBaseRest);
    const bool done = settle(core);
    pass_.reset();
    if (done) {
      rest_until_ = core.now() + rest;
      return true;
    }
  } while (steady_time() < deadline);
  return false;
}

void BaseExpiry::check(Core& core, uint64_t id, Duration grace) {
  StoredBase base;
  bool mended = false;
  core.storage.with_store([&](Store& store) {
    base = read_base(store, id);
    mended = mend_base(store, base);
  });
  if (!mended) return;  // It may not be closed. `verify` tells of it.
  if (base.state == BaseState::kOpen && !base.is_sound()) {
    log(core.options, base.content ? LogLevel::kWarning : LogLevel::kError,
        concat("base ", hex(id), ", which state runs share, ",
               base.content ? "had a damaged copy, and was restored from the other"
                            : "has no sound copy, and takes no more returns",
               "; run `jobcache verify`"));
  }
  const bool open = base.state == BaseState::kOpen && base.has_first;
  if (open && std::abs(core.now() - base.content->time) < grace) return;
  Unused& unused = pass_->unused[id] = {!open};
  if (base.content) {
    const Time time = base.content->time;
    unused.first = time - kBaseServes;
    unused.cursor = {base.content->owner == kSharedBase ? later(time, kBaseServes) : later(time, 1),
                     {}};
  }
  if (!open) pass_->not_before = steady_time() + 2 * kLongestProbe;
}

bool BaseExpiry::ask_digests(Core& core, Time deadline) {
  Pass& pass = *pass_;
  if (pass.asked_digests || pass.unused.empty()) return true;
  const auto used = bases_in_use(core, std::max<Duration>(deadline - steady_time(), 0));
  if (!used && steady_time() >= deadline) return false;
  std::erase_if(pass.unused,
                [&used](const auto& base) { return !used || used->contains(base.first); });
  return pass.asked_digests = true;
}

// Digests are derived, and erasing a base cannot be undone. So the jobs that began while it took
// returns are asked too. Nearly all of them have expired, and so this is quick.
bool BaseExpiry::read_jobs_of_its_time(Core& core, uint64_t id, Time deadline) {
  std::map<uint64_t, Unused>& unused = pass_->unused;
  if (!unused.contains(id)) return true;
  // What a store passes over as damaged may come back with a repair, and need any base.
  const auto warily = [&](const std::function<void(Store&)>& use) {
    core.storage.with_store([&](Store& store) {
      store.take_losses();
      use(store);
      if (!store.take_losses().empty()) unused.clear();
    });
  };
  warily([](Store& store) { store.describe(); });  // Which tells if an index hides jobs.
  if (!unused.contains(id)) return true;
  JobWalker walker(
      [&](const ScanQuery& query) {
        Page page;
        warily([&](Store& store) { page.jobs = store.scan(query); });
        return page;
      },
      [&](ReadQuery query) {
        Facts read;
        query.kinds = kinds(Kind::kReturn);
        warily([&](Store& store) { read.facts = store.read(query); });
        return read;
      });
  const auto each = [&](const Place& place, std::span<const Fact> returns) {
    for (const Fact& fact : returns) unused.erase(base_id_of(fact));
    if (!unused.contains(id)) return false;
    unused[id].cursor = place.position;
    return steady_time() < deadline;
  };
  // A job's start only moves back, so going back in time misses none.
  const JobRange range{
      .newest_first = true, .after = unused[id].cursor, .last = Position{unused[id].first, {}}};
  return walker.for_each_job(range, each) || !unused.contains(id);
}

// False if it closed a base, for another pass to erase.
bool BaseExpiry::settle(Core& core) {
  bool done = true;
  for (const auto& [id, unused] : pass_->unused) {
    core.storage.with_store([&, id = id, was_closed = unused.was_closed](Store& store) {
      // Read again, since the store may have been restored meanwhile.
      if (was_closed && read_base(store, id, BaseDetail::kState).state != BaseState::kOpen) {
        return erase_base(store, id);
      }
      close_base(store, id);
      done = false;
    });
  }
  return done;
}

}  // namespace jobcache
