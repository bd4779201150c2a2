#include "expiry/age_expiry.hpp"

#include <algorithm>

#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "slices/slices.hpp"

namespace jobcache {
namespace {

constexpr size_t kLongestQueue = 100'000;
constexpr size_t kLongestSavedQueue = 256;
constexpr size_t kRevisitedAtOnce = 256;

// A small store is swept every round, a large one hourly.
constexpr Duration kRestForEachFact = 100 * kMillisecond;
constexpr Duration kLongestRest = kHour;
// Sooner if the queue overflows, or if so many jobs arrive already old that a sweep is worth it.
constexpr Duration kRestInFlood = 5 * kMinute;
constexpr int64_t kFactsForEachLateArrival = 100;

// The soonest that anything with this load can fall due, whatever else it holds.
Time soonest_due(const Retention& retention, const Fact& head) {
  if (retention.is_far_ahead(head.time)) return 0;
  try {
    return later(head.time, retention.shortest(job_of(head)));
  } catch (const Error&) {
    return kNever;  // A later release wrote it, and will expire it.
  }
}

// Oldest first, the stretches of starts between two times in which a job may be due by `horizon`.
std::vector<std::pair<Time, Time>> stretches_due(const Round& round, Time since, Time until,
                                                 Time horizon) {
  SliceTree tree(round.core.storage, SliceSource::kStore);
  std::vector<std::pair<Time, Time>> stretches;
  const auto search = [&](Time from, Time to, bool by_outcome) {
    const auto latest_start = [&](const JobClass& jobs) {
      const Job job{.origin = jobs.origin, .functions = jobs.functions, .user = jobs.user};
      return horizon -
             round.retention.shortest(job, by_outcome ? jobs.outcome : Rule::Outcome::kAny);
    };
    if (from > to) return;
    for_each_stretch(tree, from, to, latest_start, [&](Time first, Time last) {
      stretches.emplace_back(first, last);
      return true;
    });
  };
  // A younger job may get its last return at any moment, and with it another rule.
  const Time settled = round.now - round.core.options.abandon_after;
  search(std::max(since, settled), until, false);
  search(since, std::min(until, settled - 1), true);
  std::ranges::reverse(stretches);
  return stretches;
}

}  // namespace

bool AgeExpiry::advance(Round& round) {
  const Duration shortest = round.retention.shortest(space_);
  if (shortest >= round.now) return true;
  const Position old_enough{round.now - shortest, {}};
  if (!front_) {
    front_ = old_enough;
    begin_sweep(round.now);
  } else if (!sweep_ && !ahead_ && round.now > next_sweep()) {
    begin_sweep(round.now);
  }

  bool done = revisit(round);
  done &= walk(round, *front_, old_enough);
  if (sweep_ && sweep(round)) sweep_.reset();
  if (ahead_ && walk(round, *ahead_, Position::newest())) ahead_.reset();
  for (const Place& spared : round.flush()) remember(round.now, spared.position);
  return done && !sweep_ && !ahead_;
}

void AgeExpiry::save(ProgressWriter& out) const {
  const auto saved = static_cast<int64_t>(std::min(queue_.size(), kLongestSavedQueue));
  const auto end = std::next(queue_.begin(), saved);
  out(front_, sweep_, sweep_end_, ahead_, sweep_began_, last_sweep_began_, sweep_cost_,
      late_arrivals_,
      end == queue_.end() ? first_forgotten_ : std::min(first_forgotten_, end->first), saved);
  for (auto entry = queue_.begin(); entry != end; ++entry) out(entry->first, entry->second);
}

void AgeExpiry::restore(ProgressReader& in) {
  int64_t saved = 0;
  in(front_, sweep_, sweep_end_, ahead_, sweep_began_, last_sweep_began_, sweep_cost_,
     late_arrivals_, first_forgotten_, saved);
  for (std::pair<Time, Position> entry; saved-- > 0 && in.has_more(); queue_.insert(entry)) {
    in(entry.first, entry.second);
  }
}

Time AgeExpiry::next_sweep() const {
  const bool flooded = late_arrivals_ * kFactsForEachLateArrival > sweep_cost_;
  const Duration longest = flooded ? kRestInFlood : kLongestRest;
  return std::min(sweep_began_ + std::min(sweep_cost_ * kRestForEachFact, longest),
                  std::max(first_forgotten_, sweep_began_ + kRestInFlood));
}

void AgeExpiry::begin_sweep(Time now) {
  sweep_ = Position::oldest();
  sweep_end_ = *front_;
  ahead_ = {later(now, kFarAhead), {}};
  last_sweep_began_ = std::max(sweep_began_, now - kLongestRest);
  sweep_began_ = now;
  sweep_cost_ = 0;
  late_arrivals_ = 0;
  queue_.clear();
  first_forgotten_ = kNever;
}

bool AgeExpiry::sweep(Round& round) {
  Position& cursor = *sweep_;
  // All events have one retention, so none is left behind the front for long.
  if (space_ == Space::kEvents) return walk(round, cursor, sweep_end_);
  bool is_first = true;
  for (const auto& [first, last] :
       stretches_due(round, cursor.started, sweep_end_.started, sweep_began_ + kLongestRest)) {
    if (!std::exchange(is_first, false) && !round.has_time()) return false;
    const Position end = std::min(sweep_end_, Position{last + 1, {}});
    cursor = std::max(cursor, Position{first, {}});
    if (!walk(round, cursor, end)) return false;
    cursor = end;
  }
  return true;
}

bool AgeExpiry::revisit(Round& round) {
  for (;;) {
    std::vector<Place> places;
    for (const auto& [time, position] : queue_) {
      if (time >= round.now || places.size() == kRevisitedAtOnce) break;
      places.push_back({space_, position});
    }
    if (places.empty()) return true;
    const bool went_on = round.walker.for_each_job(places, [&](const Place& place, auto facts) {
      if (!queue_.empty()) queue_.erase(queue_.begin());
      // With no facts, another master has erased it.
      if (!facts.empty()) examine(round, stored_job_of(place, facts));
      return round.has_time();
    });
    if (!went_on) return false;
  }
}

bool AgeExpiry::walk(Round& round, Position& cursor, const Position& end) {
  const auto each = [&](const Place& place, std::span<const Fact> facts) {
    cursor = place.position;
    sweep_cost_ += examine(round, stored_job_of(place, facts));
    return round.has_time();
  };
  bool first_page = true;
  return round.walker.for_each_page({{space_}, false, cursor, end}, [&](std::vector<Place>& page) {
    if (!std::exchange(first_page, false) && !round.has_time()) return false;
    if (!round.walker.for_each_job(worth_reading(round, page), each)) return false;
    cursor = page.back().position;
    return true;
  });
}

// Leaves out, and queues, those that their load alone shows to be too young.
std::vector<Place> AgeExpiry::worth_reading(Round& round, std::span<const Place> places) {
  std::vector<Fact> heads = round.walker.read(places, kinds(Kind::kLoad));
  std::erase_if(heads, [](const Fact& fact) { return !intact(fact, false); });
  const Duration shortest = round.retention.shortest(space_);
  std::vector<Place> chosen;
  for (const Place& place : places) {
    Time soonest = 0;
    for (const Fact& head : facts_of(heads, place)) {
      soonest = std::max(soonest, soonest_due(round.retention, head));
      late_arrivals_ +=
          head.time > last_sweep_began_ && head.time - place.position.started > shortest;
    }
    if (soonest < round.now) {
      chosen.push_back(place);
    } else {
      remember(soonest, place.position);
      ++sweep_cost_;
    }
  }
  return chosen;
}

// Returns the number of facts that stay.
int64_t AgeExpiry::examine(Round& round, const StoredJob& stored) {
  const Retention& retention = round.retention;
  const Decision decision = retention.decide(stored);
  if (decision.due < round.now) {
    round.erase_expired(stored, decision);
    return 0;
  }
  if (stored.understood && !stored.noticed && retention.is_far_ahead(stored.record.updated)) {
    round.notice_future_date(stored);
  }
  Time again = decision.due;
  if (space_ == Space::kJobs && retention.finished(stored) >= round.now) {
    // Its last return may come at any moment, and bring a shorter rule into force.
    again = std::min(again, later(round.now, retention.shortest(stored.record.job)));
  }
  if (retention.awaits_a_spool(stored)) again = std::min(again, round.now + kGrace);
  remember(again, stored.place.position);
  return stored.facts;
}

void AgeExpiry::remember(Time time, const Position& position) {
  if (time > sweep_began_ + kLongestRest) return;
  queue_.emplace(time, position);
  if (queue_.size() <= kLongestQueue) return;
  const auto last = std::prev(queue_.end());
  first_forgotten_ = std::min(first_forgotten_, last->first);
  queue_.erase(last);
}

}  // namespace jobcache
