#include "expiry/base_expiry.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "facts/seal.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

// Some hundred times as long as a pass takes.
constexpr Duration kBaseRestForEachFact = kMillisecond;
constexpr Duration kLongestBaseRest = kHour;

}  // namespace

bool BaseExpiry::advance(Round& round) {
  if (round.is_dry() || round.now < rest_until_) return true;
  do {
    if (!pass_) pass_ = begin(round);
    if (const Duration wait = pass_->not_before - steady_time(); wait > 0) {
      if (!round.has_time()) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(wait));
    }
    if (!pass_->unmet.empty() && !search(round)) return false;
    const Duration rest = std::min(pass_->facts * kBaseRestForEachFact, kLongestBaseRest);
    const bool done = settle(round);
    pass_.reset();
    if (done) {
      rest_until_ = round.now + rest;
      return true;
    }
  } while (round.has_time());
  return false;
}

BaseExpiry::Pass BaseExpiry::begin(Round& round) {
  Pass pass;
  // The return that a younger base was made from is still there.
  const Duration shortest =
      round.core.options.max_size > 0 ? 0 : std::min(round.retention.shortest(Space::kJobs), kDay);
  round.core.storage.with_store([&](Store& store) {
    if (!store.may_hold_bases()) return;
    for (const StoredBase& base : read_bases(store, list_bases(store), false)) {
      const bool closed = base.state == BaseState::kClosed;
      if (!base.is_sound()) {
        mend_base(store, base.id);
      } else if (!closed && std::abs(round.now - base.copy()->time) < shortest) {
        continue;
      }
      pass.unmet[base.id] = closed;
      if (closed) pass.not_before = steady_time() + 2 * kLongestProbe;
    }
  });
  pass.facts = std::ssize(pass.unmet);
  return pass;
}

bool BaseExpiry::search(Round& round) {
  Pass& pass = *pass_;
  // What a store passes over as damaged may come back with a repair, and need any base.
  const auto warily = [&](const std::function<void(Store&)>& use) {
    round.core.storage.with_store([&](Store& store) {
      store.take_losses();
      use(store);
      if (!store.take_losses().empty()) pass.unmet.clear();
    });
  };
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
    for (const Fact& fact : returns) pass.unmet.erase(base_id_of(fact));
    pass.facts += std::ssize(returns) + 1;
    pass.cursor = place.position;
    return !pass.unmet.empty() && round.has_time();
  };
  return walker.for_each_job({.newest_first = true, .after = pass.cursor}, each) ||
         pass.unmet.empty();
}

// False if it closed a base, for another pass to erase.
bool BaseExpiry::settle(Round& round) {
  bool done = true;
  // Redis can lose a key of its index without a word, which hides jobs from the search until a
  // repair. Only a check of the whole shows that.
  round.core.storage.with_store([&](Store& store) {
    const bool erases = std::ranges::any_of(pass_->unmet, [](auto base) { return base.second; });
    if (!erases || store.plugin().name != "redis") return;
    if (!store.examine(JOBCACHE_EXAMINE_VERIFY).empty()) pass_->unmet.clear();
  });
  for (const auto& [id, was_closed] : pass_->unmet) {
    round.core.storage.with_store([&, id = id, was_closed = was_closed](Store& store) {
      // Read again, since the store may have been restored meanwhile.
      const StoredBase base = read_bases(store, {&id, 1}, false)[0];
      if (was_closed && base.state == BaseState::kClosed) return erase_base(store, id);
      close_base(store, base);
      done = false;
    });
  }
  return done;
}

}  // namespace jobcache
