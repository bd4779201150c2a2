// The fleet in memory: each minion's condition, worked out again when its record or the time asks.
#include <algorithm>
#include <jobcache/fleet.hpp>
#include <mutex>

#include "fleet/condition.hpp"
#include "fleet/current.hpp"
#include "questions/damage.hpp"

namespace jobcache {

struct Fleet::Parts {
  struct Entry {
    std::shared_ptr<const Minion> minion;
    Time next_change = 0;
  };

  Parts(Core& given, std::vector<std::string> globs)
      : core(given), records(given, std::move(globs)) {}

  void work_out(const std::string& name, Entry& entry, Time now) {
    const MinionRecord record = *records.record(name);
    entry = {std::make_shared<const Minion>(minion_of(name, record, core.options, now)),
             next_change(record, core.options, now)};
    first_change = std::min(first_change, entry.next_change);
    view.reset();
  }

  bool is_damaged() {
    const Doubts doubts = records.partial() ? Doubts() : read_doubts(core.storage);
    if (doubts.empty() && records.damaged_until() == INT64_MIN) return records.lost_records();
    return records.lost_records() || (entries.empty() && records.damaged_until() >= 0) ||
           std::ranges::any_of(entries, [&](const auto& entry) {
             const Minion& minion = *entry.second.minion;
             if (minion.retired) return false;
             const Time newest =
                 minion.highstate ? minion.highstate->time : minion.last_seen.value_or(0);
             return newest <= records.damaged_until() || doubts.cover_newest(minion.name, newest);
           });
  }

  Core& core;
  CurrentRecords records;
  std::map<std::string, Entry> entries;
  Time first_change = INT64_MAX;
  Gaps gaps;
  std::shared_ptr<const FleetView> view;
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
  changed = changed || gaps.partial != parts.gaps.partial || gaps.damaged != parts.gaps.damaged;
  parts.gaps = gaps;
  if (changed) parts.view.reset();
  return changed;
}

std::shared_ptr<const FleetView> Fleet::view() {
  if (parts_->view) return parts_->view;
  std::vector<std::shared_ptr<const Minion>> minions;
  minions.reserve(parts_->entries.size());
  for (const auto& entry : parts_->entries) minions.push_back(entry.second.minion);
  FleetView view = view_of(minions);
  view.partial = parts_->gaps.partial;
  view.damaged = view.damaged || parts_->gaps.damaged;
  return parts_->view = std::make_shared<const FleetView>(std::move(view));
}

struct SharedFleet {
  explicit SharedFleet(Cache& cache) : fleet(cache) {}

  std::mutex refreshing;
  Fleet fleet;
  Time refreshed = 0;
  std::atomic<std::shared_ptr<const FleetView>> view;
};

std::shared_ptr<const FleetView> fleet_view(Cache& cache, Duration max_age) {
  std::shared_ptr<SharedFleet> shared = cache.core().fleet.load();
  if (!shared) {
    auto fresh = std::make_shared<SharedFleet>(cache);
    if (cache.core().fleet.compare_exchange_strong(shared, fresh)) shared = fresh;
  }
  std::unique_lock turn(shared->refreshing, std::try_to_lock);
  if (auto last = shared->view.load(); last && !turn && max_age > 0) return last;
  if (!turn) turn.lock();
  if (!shared->view.load() || steady_time() - shared->refreshed >= max_age) {
    shared->fleet.refresh();
    shared->view.store(shared->fleet.view());
    shared->refreshed = steady_time();
  }
  return shared->view.load();
}

}  // namespace jobcache
