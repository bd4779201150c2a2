// Follows events without trusting their times: a drained one lands in a minute long past. The feed
// tells which groups to read again.
#include <algorithm>
#include <jobcache/events.hpp>
#include <map>
#include <utility>

#include "base/log.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "questions/event_reading.hpp"

namespace jobcache {
namespace {

// Without a feed, every look takes in the newest groups, and looks at all of them get a tenth of
// the time at most.
constexpr size_t kNewestGroups = 8;
constexpr int kRestAfterFullLook = 10;

class EventFollower {
 public:
  EventFollower(Core& core, const EventFilter& filter,
                const std::function<void(const Event&)>& each)
      : storage_(core.storage), filter_(filter), each_(each), began_(core.now()) {}

  void look() {
    std::vector<std::string> changed;
    for (FactId& fact : storage_.unshipped(Space::kEvents)) changed.push_back(std::move(fact.job));
    FeedPage page{.cursor = cursor_, .more = true};
    try {
      while (page.more) {
        page = storage_.feed(page.cursor);
        for (FactId& fact : page.changes) {
          if (fact.space == Space::kEvents) changed.push_back(std::move(fact.job));
        }
        for (Position& left : page.vacated) {
          if (seen_.contains(left.job)) changed.push_back(std::move(left.job));
        }
      }
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable || changed.empty()) throw;
      catch_up(std::move(changed));
      return;
    }
    const bool is_whole = page.too_old ? look_at_all(!page.cursor.empty()) : catch_up(changed);
    if (is_whole) cursor_ = std::move(page.cursor);
  }

 private:
  // These return false if the store did not answer.
  bool look_at_all(bool has_feed) {
    const Time start = steady_time();
    if (!has_feed && start < next_full_look_) {
      const ScanQuery newest{Space::kEvents, true, Position::newest(), kNewestGroups};
      return catch_up(jobs_of(storage_.scan(newest).jobs));
    }
    const Groups groups = event_groups(storage_, filter_);
    if (!catch_up(groups.names) || groups.partial) return false;
    std::erase_if(seen_, [&groups](const auto& group) {
      return !std::ranges::binary_search(groups.names, group.first);
    });
    next_full_look_ = start + (steady_time() - start) * kRestAfterFullLook;
    knows_the_past_ = true;
    return true;
  }

  bool catch_up(std::vector<std::string> groups) {
    sort_distinct(groups);
    bool is_whole = true;
    for (const std::string& name : groups) is_whole &= !may_hold(name, filter_) || give_new(name);
    return is_whole;
  }

  bool give_new(const std::string& name) {
    Facts found = events_in(storage_, name);
    if (found.facts.empty() && !found.partial) {
      seen_.erase(name);
      return true;
    }
    std::vector<uint64_t>& seen = seen_[name];
    std::sort(seen.begin(), seen.end());
    std::erase_if(found.facts, [&seen](const Fact& fact) {
      return std::ranges::binary_search(seen, fact.digest);
    });
    std::erase_if(found.facts, [&](const Fact& fact) {
      const bool wanted = passes(fact, filter_) && !is_past(fact);
      if (!wanted) seen.push_back(fact.digest);
      return !wanted;
    });
    const auto give = [&](const Fact& fact, const Event& event) {
      seen.push_back(fact.digest);
      each_(event);
    };
    return !give_events(storage_, found.facts, give) && !found.partial;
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
  std::string cursor_;
  std::map<std::string, std::vector<uint64_t>> seen_;  // The events' digests, by group.
};

}  // namespace

void follow_events(Cache& cache, const EventFilter& filter,
                   const std::function<void(const Event&)>& each,
                   const std::function<bool()>& pause) {
  Core& core = cache.core();
  EventFollower follower(core, filter, each);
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
