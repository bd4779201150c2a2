// The fleet in memory: each minion's condition, worked out again when its record or the time asks.
#include <algorithm>
#include <jobcache/fleet.hpp>
#include <mutex>

#include "fleet/condition.hpp"
#include "fleet/current.hpp"
#include "fleet/view.hpp"
#include "questions/damage.hpp"
#include "questions/each_minion.hpp"

namespace jobcache {

struct Fleet::Parts {
  struct Entry {
    std::shared_ptr<const Minion> minion;
    Time next_change = 0;
  };

  Parts(Core& given, std::vector<std::string> globs)
      : core(given), records(given, std::move(globs)) {}

  void work_out(const std::string& name, Entry& entry, Time now) {
    // A view cannot take back a doubt, and many changes cost less all at once.
    if ((entry.minion && entry.minion->in_doubt) || unshown.size() > 64 + entries.size() / 16)
      view.reset();
    const MinionRecord record = *records.record(name, RecordParts::kCondition);
    const Time heard = records.heard_until(record, now);
    entry = {std::make_shared<const Minion>(minion_of(name, record, core.options, heard)),
             next_change(record, core.options, heard)};
    if (entry.next_change <= now) entry.next_change = now + 5 * kSecond;  // It awaits a master.
    first_change = std::min(first_change, entry.next_change);
    if (view) unshown.push_back(entry.minion);
  }

  bool is_damaged() {
    const Doubts doubts = records.partial() ? Doubts() : read_doubts(core.storage);
    if (doubts.empty() && records.damaged_until() == INT64_MIN) return records.lost_records();
    return records.lost_records() || (entries.empty() && records.damaged_until() >= 0) ||
           std::ranges::any_of(entries, [&](const auto& entry) {
             const Minion& minion = *entry.second.minion;
             return !minion.retired && may_lack_a_run(minion, records, doubts);
           });
  }

  Core& core;
  CurrentRecords records;
  std::map<std::string, Entry> entries;
  Time first_change = INT64_MAX;
  Gaps gaps;
  std::shared_ptr<FleetView> view;
  std::vector<std::shared_ptr<const Minion>> unshown;  // Changed since the view was given.
};

Fleet::Fleet(Cache& cache, std::vector<std::string> globs)
    : parts_(std::make_unique<Parts>(cache.core(), std::move(globs))) {}
Fleet::~Fleet() = default;

bool Fleet::refresh() {
  Parts& parts = *parts_;
  CurrentRecords::Update update = parts.records.update();
  const Time now = parts.core.now();
  bool changed = update.reloaded || !update.minions.empty();
  if (update.reloaded) {
    parts.entries.clear();
    parts.view.reset();
    update.minions = parts.records.minions();
  }
  for (const std::string& name : update.minions) {
    parts.work_out(name, parts.entries.try_emplace(parts.entries.end(), name)->second, now);
  }
  // While the store is away, no answer can come in, and that is no minion's silence.
  if (parts.first_change <= now && !parts.records.partial()) {
    parts.first_change = INT64_MAX;
    for (auto& [name, entry] : parts.entries) {
      changed = changed || entry.next_change <= now;
      if (entry.next_change <= now) parts.work_out(name, entry, now);
      parts.first_change = std::min(parts.first_change, entry.next_change);
    }
  }
  const Gaps gaps{parts.records.partial(), parts.is_damaged()};
  if (gaps.partial != parts.gaps.partial || gaps.damaged != parts.gaps.damaged) {
    changed = true;
    parts.view.reset();
  }
  parts.gaps = gaps;
  return changed;
}

std::shared_ptr<const FleetView> Fleet::view() {
  const auto unshown = std::exchange(parts_->unshown, {});
  if (std::shared_ptr<FleetView>& last = parts_->view; last) {
    if (unshown.empty()) return last;
    if (last.use_count() > 1) last = std::make_shared<FleetView>(*last);
    std::atomic_thread_fence(std::memory_order_acquire);  // Its last reader is done.
    update_view(*last, unshown);
    return last;
  }
  std::vector<std::shared_ptr<const Minion>> minions;
  minions.reserve(parts_->entries.size());
  for (const auto& entry : parts_->entries) minions.push_back(entry.second.minion);
  FleetView view = view_of(minions);
  view.partial = parts_->gaps.partial;
  view.damaged = view.damaged || parts_->gaps.damaged;
  return parts_->view = std::make_shared<FleetView>(std::move(view));
}

struct SharedFleet {
  explicit SharedFleet(Cache& cache) : fleet(cache) {}

  std::mutex refreshing;
  Fleet fleet;
  std::optional<Time> refreshed;
};

std::shared_ptr<const FleetView> fleet_view(Cache& cache, Duration max_age) {
  std::shared_ptr<SharedFleet> shared = cache.core().fleet.load();
  if (!shared) {
    auto fresh = std::make_shared<SharedFleet>(cache);
    if (cache.core().fleet.compare_exchange_strong(shared, fresh)) shared = fresh;
  }
  const std::lock_guard turn(shared->refreshing);
  if (!shared->refreshed || steady_time() - *shared->refreshed >= max_age) {
    shared->fleet.refresh();
    shared->refreshed = steady_time();
  }
  return shared->fleet.view();
}

}  // namespace jobcache
