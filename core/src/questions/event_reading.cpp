#include "questions/event_reading.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/event_intake.hpp"
#include "facts/seal.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr int64_t kBytesInRead = int64_t{4} << 20;
constexpr size_t kEventsInRead = 1000;

struct Chosen {
  Time time = 0;
  std::string key;
  int64_t size = 0;

  auto operator<=>(const Chosen&) const = default;
};

std::vector<Chosen> in_order(std::span<const Fact> facts) {
  std::vector<Chosen> chosen;
  for (const Fact& fact : facts) {
    chosen.push_back({event_of(fact).time, fact.key, Summary(fact).integer(kStoredSizeField)});
  }
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

}  // namespace

bool passes(const Fact& fact, const EventFilter& filter) {
  const Event event = event_of(fact);
  return event.tag != kErasedTag && (!filter.since || event.time >= *filter.since) &&
         (filter.tags.empty() || any_glob_matches(filter.tags, event.tag));
}

bool may_hold(const std::string& group, const EventFilter& filter) {
  const std::optional<Time> minute = minute_of(group);
  return minute && (!filter.since || *minute + kMinute > *filter.since);
}

Groups event_groups(Storage& storage, const EventFilter& filter) {
  // By name, not by start: a group starts before its minute if a master's clock was behind.
  Groups groups;
  JobWalker walker(storage);
  walker.for_each_page({.spaces = {Space::kEvents}}, [&](const std::vector<Place>& page) {
    for (const Place& at : page) {
      if (may_hold(at.position.job, filter)) groups.names.push_back(at.position.job);
    }
    return true;
  });
  groups.partial = walker.partial();
  sort_distinct(groups.names);
  return groups;
}

Facts events_in(Storage& storage, const std::string& group) {
  return storage.read({.space = Space::kEvents, .jobs = {&group, 1}, .kinds = kinds(Kind::kEvent)});
}

bool give_events(Storage& storage, std::span<const Fact> facts,
                 const std::function<void(const Fact&, const Event&)>& each) {
  const std::vector<Chosen> chosen = in_order(facts);
  bool partial = false;
  for (auto next = chosen.begin(); next != chosen.end();) {
    std::vector<std::string> keys;
    for (int64_t bytes = 0;
         next != chosen.end() && bytes < kBytesInRead && keys.size() < kEventsInRead; ++next) {
      keys.push_back(next->key);
      bytes += next->size;
    }
    const Facts read = storage.read({.space = Space::kEvents,
                                     .jobs = {&facts.front().job, 1},
                                     .kinds = kinds(Kind::kEvent),
                                     .payloads = kinds(Kind::kEvent),
                                     .keys = keys});
    partial |= read.partial;
    for (const std::string& key : keys) {
      const auto found = std::ranges::lower_bound(read.facts, key, {}, &Fact::key);
      if (found != read.facts.end() && found->key == key) each(*found, event_of(*found));
    }
  }
  return partial;
}

bool events(Cache& cache, const EventFilter& filter,
            const std::function<void(const Event&)>& each) {
  Storage& storage = cache.core().storage;
  auto [groups, partial] = event_groups(storage, filter);
  for (const std::string& group : groups) {
    Facts found = events_in(storage, group);
    std::erase_if(found.facts, [&filter](const Fact& fact) { return !passes(fact, filter); });
    partial |= found.partial;
    partial |= give_events(storage, found.facts,
                           [&each](const Fact& /*fact*/, const Event& event) { each(event); });
  }
  return partial;
}

}  // namespace jobcache
