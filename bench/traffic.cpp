#include "bench/traffic.hpp"

#include <algorithm>
#include <cmath>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/fleet.hpp"
#include "bench/pool.hpp"
#include "bench/temporary_store.hpp"

namespace jobcache::bench {
namespace {

constexpr int64_t kMostArrivals = 10'000'000;
constexpr int64_t kPingsInSecond = 1000;
constexpr int64_t kStateRunsInSecond = 250;

// Each comes to some megabytes, against which a store's pages and logs count for little.
constexpr int64_t kPingsInSample = 20'000;
constexpr int64_t kHighstatesInSample = 3000;
constexpr Duration kLongestSample = 30 * kDay;

// A sprint is one job of a larger fleet, since near a store's limit each return that the follower
// takes in is of another minion.
constexpr int64_t kSprintInFleets = 20;
constexpr int64_t kMostBursts = 100'000;

class FleetTraffic final : public Traffic {
 public:
  explicit FleetTraffic(const Site& site)
      : fleet_(std::max(site.minions, kPingsInSample)), duration_(site.duration) {
    minions = site.minions;
    if (site.highstate_every > 0) routines_.push_back({JobKind::kHighstate, site.highstate_every});
    if (site.ping_every > 0) routines_.push_back({JobKind::kPing, site.ping_every});
    for (const Routine& routine : routines_) {
      add_jobs(peak, routine, rounds_of(routine, minions), minions);
      streams.push_back(stream_of(routine, keep_of(routine.kind, site.master)));
    }
    peak.put_in_order();
  }

  std::vector<Burst> peak_of(double times) const override {
    const double size = times * static_cast<double>(minions);
    std::vector<Burst> bursts;
    for (size_t stream = 0; stream < routines_.size(); ++stream) {
      const Routine& routine = routines_[stream];
      for (int64_t round = 0; round < std::min(rounds_of(routine, size), kMostBursts); ++round) {
        bursts.push_back({stream, round * routine.every, routine.burst(size), size});
      }
    }
    return bursts;
  }

  std::string minion(const Arrival& arrival) const override {
    return fleet_.minions()[arrival.model];
  }

  std::string load(const PlannedJob& job, std::string_view jid) const override {
    return Fleet::load(static_cast<JobKind>(job.model), jid);
  }

  void make_return(const PlannedJob& job, const Arrival& arrival, std::string_view jid,
                   std::string& out) const override {
    fleet_.make_return(static_cast<JobKind>(job.model), jid, arrival.model, out);
  }

 private:
  // A job that is published to all minions at an interval.
  struct Routine {
    JobKind kind;
    Duration every;

    bool is_highstate() const { return kind == JobKind::kHighstate; }
    Duration burst(double size) const { return std::min(burst_of(size, is_highstate()), every); }
  };

  // How many of its jobs begin in the stretch that is played.
  int64_t rounds_of(const Routine& routine, double size) const {
    return (duration_.value_or(routines_[0].burst(size)) - 1) / routine.every + 1;
  }

  void add_jobs(Schedule& schedule, const Routine& routine, int64_t jobs, int64_t targets) const {
    const Duration burst = routine.burst(targets);
    for (int64_t round = 0; round < jobs; ++round) {
      for (int32_t minion = 0; minion < targets; ++minion) {
        const Duration due = round * routine.every + moment_within(burst, schedule.arrivals.size());
        schedule.add({due, schedule.jobs.size(), minion});
      }
      schedule.jobs.push_back(
          {streams.size(), static_cast<size_t>(routine.kind), true, routine.is_highstate()});
    }
  }

  Stream stream_of(const Routine& routine, Duration keep) const {
    const auto size = static_cast<double>(minions);
    // The oldest job goes only after the newest has come.
    const int64_t jobs_held = keep / routine.every + 1;
    Stream stream{keep, size * kSecond / routine.every, size * jobs_held};
    const int64_t wanted = routine.is_highstate() ? kHighstatesInSample : kPingsInSample;
    const Duration span = keep == kForever ? kLongestSample : std::min(keep, kLongestSample);
    const int64_t jobs = std::min(span / routine.every + 1, (wanted + minions - 1) / minions);
    add_jobs(stream.sample, routine, jobs, std::min(minions, wanted));
    add_jobs(stream.sprint, routine, 1, std::min(kSprintInFleets * minions, wanted));
    stream.sample.put_in_order();
    stream.sprint.put_in_order();
    return stream;
  }

  // Rules are the core's to apply, so it is shown such a job.
  Duration keep_of(JobKind kind, const Options& master) const {
    if (master.rules.empty()) return *master.keep;
    const DeferredSignals signals;
    TemporaryStore store(master);
    const std::string jid = store.cache().new_jid();
    std::string payload;
    fleet_.make_return(kind, jid, 0, payload);
    store.cache().save_load(jid, Fleet::load(kind, jid), {{fleet_.minions()[0]}});
    store.cache().save_return(payload);
    return store.retentions()[jid];
  }

  Fleet fleet_;
  std::optional<Duration> duration_;
  std::vector<Routine> routines_;  // One for each stream.
};

}  // namespace

void Site::check() const {
  check_range("--writers", workers, kMostWriters);
  check_range("--minions", minions, kMostMinions);
  if (duration) check_duration(*duration);
  if (highstate_every == 0 && ping_every == 0) {
    throw Error(Error::kInvalid, "that fleet does nothing; give --highstate-every or --ping-every");
  }
}

void Schedule::add(const Arrival& arrival) {
  if (std::ssize(arrivals) == kMostArrivals) {
    throw Error(Error::kInvalid, concat("that is over ", with_commas(kMostArrivals),
                                        " returns to play; lower --duration or --minions"));
  }
  arrivals.push_back(arrival);
}

void Schedule::put_in_order() {
  std::ranges::sort(arrivals, {}, &Arrival::due);
  const Duration first = arrivals.empty() ? 0 : arrivals[0].due;
  for (size_t i = 0; i < arrivals.size(); ++i) {
    arrivals[i].due -= first;
    jobs[arrivals[i].job].arrivals.push_back(i);
  }
}

Duration burst_of(double returns, bool of_states) {
  return std::llround(returns * kSecond / (of_states ? kStateRunsInSecond : kPingsInSecond));
}

Duration moment_within(Duration burst, uint64_t seed) {
  return static_cast<Duration>(hash({}, seed) % static_cast<uint64_t>(burst + 1));
}

std::unique_ptr<Traffic> fleet_traffic(const Site& site) {
  return std::make_unique<FleetTraffic>(site);
}

}  // namespace jobcache::bench
