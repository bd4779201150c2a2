// Lists the minions by condition, and groups their troubles by cause.
#include "fleet/view.hpp"

#include <algorithm>
#include <array>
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

std::vector<Cause>& causes_for(FleetView& view, Trouble::Kind kind) {
  if (kind == Trouble::Kind::kPending) return view.pending_states;
  return kind == Trouble::Kind::kFlapping ? view.flapping_states : view.failing_states;
}

const std::string& name_in(const Cause::Case& each) { return each.minion->name; }
const std::string& name_in(const auto& minion) { return minion->name; }

// Where a minion is or belongs, in a list by name. A view is first filled in that order.
template <class Item>
auto place_in(std::vector<Item>& list, const std::string& name) {
  if (list.empty() || name_in(list.back()) < name) return list.end();
  return std::ranges::lower_bound(
      list, name, {}, [](const Item& each) -> auto& { return name_in(each); });
}

// Leaves `item` as the list's one entry of that name, or none.
template <class Item>
void set_in(std::vector<Item>& list, const Item& item, bool belongs) {
  const auto place = place_in(list, name_in(item));
  if (place == list.end() || name_in(*place) != name_in(item)) {
    if (belongs) list.insert(place, item);
  } else if (belongs) {
    *place = item;
  } else {
    list.erase(place);
  }
}

auto age_of(const Cause::Case& each) {
  return std::tie(each.trouble->since.time, each.trouble->since.jid, each.minion->name);
}

void set_oldest(Cause& cause, const Cause::Case& oldest) {
  cause.oldest = oldest.trouble;
  cause.oldest_on = oldest.minion;
}

// Between its calls, a cause whose oldest case has gone has none.
class CauseEditor {
 public:
  explicit CauseEditor(FleetView& view) : view_(view) {
    for (const std::vector<Cause>* causes : lists()) {
      for (size_t i = 0; i < causes->size(); ++i) places_[(*causes)[i].key] = i;
    }
  }

  void add(const Minion& minion) {
    for_each_case(minion, [](Cause& cause, const Cause::Case& own) {
      if (cause.cases.empty() ||
          (cause.oldest != nullptr && age_of(own) <= age_of({cause.oldest_on, cause.oldest})))
        set_oldest(cause, own);
      set_in(cause.cases, own, true);
    });
  }

  // Removes those of its cases that add() has not replaced.
  void remove(const Minion& minion) {
    for_each_case(minion, [](Cause& cause, const Cause::Case& own) {
      if (cause.oldest == own.trouble) cause.oldest = nullptr;
      const auto place = place_in(cause.cases, own.minion->name);
      if (place != cause.cases.end() && place->minion == own.minion) cause.cases.erase(place);
    });
  }

  void finish() {
    for (std::vector<Cause>* causes : lists()) {
      std::erase_if(*causes, [](const Cause& cause) { return cause.cases.empty(); });
      for (Cause& cause : *causes) {
        if (cause.oldest == nullptr) set_oldest(cause, std::ranges::min(cause.cases, {}, age_of));
      }
      std::ranges::sort(*causes, {}, [](const Cause& cause) {
        const Trouble& first = *cause.oldest;
        return std::tuple(first.kind, first.by_requisite, -std::ssize(cause.cases),
                          first.since.time, std::string_view(first.id), cause.key);
      });
    }
  }

 private:
  std::array<std::vector<Cause>*, 3> lists() const {
    return {&view_.failing_states, &view_.pending_states, &view_.flapping_states};
  }

  void for_each_case(const Minion& minion, void (*each)(Cause&, const Cause::Case&)) {
    for (const Trouble& trouble : minion.troubles) {
      std::vector<Cause>& causes = causes_for(view_, trouble.kind);
      const uint64_t key =
          (cause_key(minion, trouble) & ~uint64_t{3}) | static_cast<int>(trouble.kind);
      const auto [place, is_new] = places_.try_emplace(key, causes.size());
      if (is_new) causes.push_back({key});
      each(causes[place->second], {&minion, &trouble});
    }
  }

  FleetView& view_;
  std::unordered_map<uint64_t, size_t> places_;  // By key: the index in its list.
};

// The view with other minions in it.
FleetView remade(const FleetView& view, const std::vector<std::shared_ptr<const Minion>>& minions) {
  FleetView other = view_of(minions);
  other.partial = view.partial;
  other.damaged = view.damaged;
  return other;
}

}  // namespace

void update_view(FleetView& view, std::span<const std::shared_ptr<const Minion>> minions) {
  CauseEditor causes(view);
  for (const auto& minion : minions) {
    const auto place = place_in(view.minions, minion->name);
    const auto old =
        place != view.minions.end() && (*place)->name == minion->name ? *place : nullptr;
    const bool shown = !minion->retired;
    set_in(view.minions, minion, shown);
    set_in(view.failing, minion.get(), shown && minion->failing);
    set_in(view.silent, minion.get(), shown && minion->silent);
    set_in(view.drifted, minion.get(), shown && minion->drifted);
    set_in(view.good, minion.get(), shown && minion->is_good());
    view.damaged = view.damaged || (shown && minion->in_doubt);
    if (shown) causes.add(*minion);
    if (old) causes.remove(*old);
  }
  causes.finish();
}

FleetView view_of(const std::vector<std::shared_ptr<const Minion>>& minions) {
  FleetView view;
  update_view(view, minions);
  return view;
}

FleetView part_of(const FleetView& view, const std::function<bool(const Minion&)>& wanted) {
  auto minions = view.minions;
  std::erase_if(minions, [&](const auto& minion) { return !wanted(*minion); });
  return remade(view, minions);
}

std::optional<Since> silence_after(const Minion& minion, Duration patience, Time now) {
  const Time seen = minion.last_seen.value_or(0);
  if (minion.silent || now - seen <= patience) return minion.silent;
  return Since{seen + patience};
}

FleetView with_silent_after(Cache& cache, const FleetView& view, Duration patience) {
  const Time now = cache.core().now();
  auto minions = view.minions;
  for (std::shared_ptr<const Minion>& minion : minions) {
    const std::optional<Since> silent = silence_after(*minion, patience, now);
    if (minion->silent || !silent) continue;
    Minion overdue = *minion;
    overdue.silent = silent;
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
