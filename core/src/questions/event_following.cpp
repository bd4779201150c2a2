// Follows events without trusting their times: a drained one lands in a minute long past. Each
// write to a group changes its pulses, and only then are the group's keys read again.
#include <algorithm>
#include <jobcache/events.hpp>
#include <map>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "questions/event_reading.hpp"

namespace jobcache {
namespace {

constexpr size_t kGroupsInRead = 500;

// Every look takes in the newest groups. Looks at all of them get a tenth of the time at most.
constexpr size_t kNewestGroups = 8;
constexpr int kRestAfterFullLook = 10;

class Follower {
 public:
  Follower(Core& core, const EventFilter& filter, const std::function<void(const Event&)>& each)
      : storage_(core.storage), filter_(filter), each_(each), began_(core.now()) {}

  void look() {
    const Time start = steady_time();
    const bool full = start >= next_full_look_;
    const Groups groups = full ? event_groups(storage_, filter_) : newest_groups();
    if (groups.partial) {  // The spool has no pulses.
      for (const std::string& name : groups.names) catch_up(name, 0);
      return;
    }
    look_at(groups.names);
    if (!full) return;
    std::erase_if(groups_, [&groups](const auto& group) {
      return !std::ranges::binary_search(groups.names, group.first);
    });
    // The first look reads every key, and says nothing of what later ones cost.
    if (knows_the_past_) next_full_look_ = start + (steady_time() - start) * kRestAfterFullLook;
    knows_the_past_ = true;
  }

 private:
  struct Group {
    uint64_t pulse = 0;          // 0: not known.
    std::vector<uint64_t> seen;  // Digests.
  };

  Groups newest_groups() {
    const Page page = storage_.scan({Space::kEvents, true, Position::newest(), kNewestGroups});
    std::vector<std::string> names = jobs_of(page.jobs);
    std::erase_if(names, [this](const std::string& name) { return !may_hold(name, filter_); });
    std::sort(names.begin(), names.end());
    return {std::move(names), page.partial};
  }

  void look_at(std::span<const std::string> names) {
    while (!names.empty()) {
      const auto batch = names.first(std::min(kGroupsInRead, names.size()));
      names = names.subspan(batch.size());
      std::map<std::string, uint64_t> pulses;
      const Facts read =
          storage_.read({.space = Space::kEvents, .jobs = batch, .kinds = kinds(Kind::kPulse)});
      for (const Fact& fact : read.facts) pulses[fact.job] += hash(fact.key, fact.digest);
      for (const std::string& name : batch) {
        const uint64_t pulse = read.partial ? 0 : pulses[name];
        if (pulse == 0 || pulse != groups_[name].pulse) catch_up(name, pulse);
      }
    }
  }

  // `pulse` was read before the keys, so a write between the two shows again at the next look.
  void catch_up(const std::string& name, uint64_t pulse) {
    Group& group = groups_[name];
    group.pulse = 0;
    Facts found = events_in(storage_, name);
    std::sort(group.seen.begin(), group.seen.end());
    std::erase_if(found.facts, [&group](const Fact& fact) {
      return std::ranges::binary_search(group.seen, fact.digest);
    });
    std::erase_if(found.facts, [&](const Fact& fact) {
      const bool wanted = passes(fact, filter_) && !is_past(fact);
      if (!wanted) group.seen.push_back(fact.digest);
      return !wanted;
    });
    const auto give = [&](const Fact& fact, const Event& event) {
      group.seen.push_back(fact.digest);
      each_(event);
    };
    const bool partial = give_events(storage_, found.facts, give);
    if (!found.partial && !partial) group.pulse = pulse;
  }

  // Whether it is an old event, found by the first look. Later looks give whatever is new to them.
  bool is_past(const Fact& fact) const {
    return !knows_the_past_ && !filter_.since && fact.time < began_;
  }

  Storage& storage_;
  const EventFilter& filter_;
  const std::function<void(const Event&)>& each_;
  const Time began_;
  bool knows_the_past_ = false;
  Time next_full_look_ = 0;
  std::map<std::string, Group> groups_;
};

}  // namespace

void follow_events(Cache& cache, const EventFilter& filter,
                   const std::function<void(const Event&)>& each,
                   const std::function<bool()>& pause) {
  Core& core = cache.core();
  Follower follower(core, filter, each);
  bool waiting = false;
  do {
    try {
      follower.look();
      waiting = false;
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable) throw;
      if (!std::exchange(waiting, true)) {
        log(core.options, LogLevel::kWarning, concat("waiting for the store: ", error.what()));
      }
    }
  } while (pause());
}

}  // namespace jobcache
