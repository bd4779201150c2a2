// Lists the minions by condition, and groups their troubles by cause.
#include <algorithm>
#include <jobcache/fleet.hpp>
#include <unordered_map>

#include "base/gist.hpp"
#include "core.hpp"

namespace jobcache {
namespace {

uint64_t cause_key(const Minion& minion, const Trouble& trouble) {
  const uint64_t key = trouble.state + static_cast<uint64_t>(trouble.kind);
  if (trouble.kind > Trouble::Kind::kWouldFail) return key;
  return gist_of(trouble.words.error_output, minion.name,
                 gist_of(trouble.words.comment, minion.name, key));
}

// The dry failure of a state that really fails tells nothing more.
std::vector<uint64_t> failing_states_of(const Minion& minion) {
  std::vector<uint64_t> states;
  for (const Trouble& trouble : minion.troubles) {
    if (trouble.kind == Trouble::Kind::kFailing) states.push_back(trouble.state);
  }
  std::ranges::sort(states);
  return states;
}

std::vector<Cause>& causes_for(FleetView& view, Trouble::Kind kind) {
  if (kind == Trouble::Kind::kPending) return view.pending_states;
  return kind == Trouble::Kind::kFlapping ? view.flapping_states : view.failing_states;
}

void add_cases(FleetView& view, const Minion& minion,
               std::unordered_map<uint64_t, size_t>& places) {
  const std::vector<uint64_t> failing = failing_states_of(minion);
  for (const Trouble& trouble : minion.troubles) {
    if (trouble.kind == Trouble::Kind::kWouldFail &&
        std::ranges::binary_search(failing, trouble.state)) {
      continue;
    }
    std::vector<Cause>& causes = causes_for(view, trouble.kind);
    const uint64_t key =
        (cause_key(minion, trouble) & ~uint64_t{3}) | static_cast<int>(trouble.kind);
    const auto [place, is_new] = places.try_emplace(key, causes.size());
    if (is_new) causes.push_back({key, &trouble});
    Cause& cause = causes[place->second];
    cause.cases.push_back({&minion, &trouble});
    const Since& oldest = cause.oldest->since;
    if (std::tie(trouble.since.time, trouble.since.jid) < std::tie(oldest.time, oldest.jid)) {
      cause.oldest = &trouble;
    }
  }
}

// The view with other minions in it.
FleetView remade(const FleetView& view, const std::vector<std::shared_ptr<const Minion>>& minions) {
  FleetView other = view_of(minions);
  other.partial = view.partial;
  other.damaged = view.damaged;
  return other;
}

}  // namespace

FleetView view_of(const std::vector<std::shared_ptr<const Minion>>& minions) {
  FleetView view;
  std::unordered_map<uint64_t, size_t> places;
  for (const auto& minion : minions) {
    if (minion->retired) continue;
    view.minions.push_back(minion);
    if (minion->failing) view.failing.push_back(minion.get());
    if (minion->silent) view.silent.push_back(minion.get());
    if (minion->drifted) view.drifted.push_back(minion.get());
    if (minion->is_good()) view.good.push_back(minion.get());
    view.damaged = view.damaged || minion->in_doubt;
    add_cases(view, *minion, places);
  }
  for (auto* causes : {&view.failing_states, &view.pending_states, &view.flapping_states}) {
    std::ranges::sort(*causes, {}, [](const Cause& cause) {
      const Trouble& first = *cause.oldest;
      return std::tuple(first.kind, first.by_requisite, -std::ssize(cause.cases), first.since.time,
                        std::string_view(first.id), cause.key);
    });
  }
  return view;
}

FleetView part_of(const FleetView& view, const std::function<bool(const Minion&)>& wanted) {
  auto minions = view.minions;
  std::erase_if(minions, [&](const auto& minion) { return !wanted(*minion); });
  return remade(view, minions);
}

FleetView with_silent_after(Cache& cache, const FleetView& view, Duration patience) {
  const Time now = cache.core().now();
  auto minions = view.minions;
  for (std::shared_ptr<const Minion>& minion : minions) {
    const Time seen = minion->last_seen.value_or(0);
    if (minion->silent || now - seen <= patience) continue;
    Minion overdue = *minion;
    overdue.silent = Since{seen + patience};
    minion = std::make_shared<const Minion>(std::move(overdue));
  }
  return remade(view, minions);
}

const Minion* FleetView::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(
      minions, name, {}, [](const auto& minion) { return std::string_view(minion->name); });
  return found != minions.end() && (*found)->name == name ? found->get() : nullptr;
}

std::vector<const Cause*> FleetView::causes_of(uint64_t state) const {
  std::vector<const Cause*> found;
  for (const auto* causes : {&failing_states, &pending_states, &flapping_states}) {
    for (const Cause& cause : *causes) {
      if (cause.oldest->state == state) found.push_back(&cause);
    }
  }
  return found;
}

}  // namespace jobcache
