#include "bench/traffic.hpp"

#include <algorithm>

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

class FleetTraffic final : public Traffic {
 public:
  explicit FleetTraffic(const Site& site) : fleet_(site.minions) {
    minions = site.minions;
    const Duration stretch = site.duration.value_or(burst_of(minions, site.highstate_every > 0));
    for (const auto& [kind, every] : {std::pair(JobKind::kHighstate, site.highstate_every),
                                      std::pair(JobKind::kPing, site.ping_every)}) {
      if (every == 0) continue;
      add_jobs(peak, kind, every, (stretch + every - 1) / every, minions);
      streams.push_back(stream_of(kind, every, keep_of(kind, site.master)));
    }
    peak.put_in_order();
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
  void add_jobs(Schedule& schedule, JobKind kind, Duration every, int64_t jobs, int64_t targets) {
    const bool highstate = kind == JobKind::kHighstate;
    const Duration burst = std::min(burst_of(targets, highstate), every);
    for (int64_t round = 0; round < jobs; ++round) {
      for (int32_t minion = 0; minion < targets; ++minion) {
        const Duration due = round * every + moment_within(burst, schedule.arrivals.size());
        schedule.add({due, schedule.jobs.size(), minion});
      }
      schedule.jobs.push_back({streams.size(), static_cast<size_t>(kind), true, highstate});
    }
  }

  Stream stream_of(JobKind kind, Duration every, Duration keep) {
    const auto size = static_cast<double>(minions);
    const int64_t jobs_held = keep / every + 1;  // The oldest goes only after the newest has come.
    Stream stream{keep, size * kSecond / every, size * jobs_held};
    const int64_t wanted = kind == JobKind::kPing ? kPingsInSample : kHighstatesInSample;
    const Duration span = keep == kForever ? kLongestSample : std::min(keep, kLongestSample);
    const int64_t jobs = std::min(span / every + 1, (wanted + minions - 1) / minions);
    add_jobs(stream.sample, kind, every, jobs, std::min(minions, wanted));
    stream.sample.put_in_order();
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

Duration burst_of(int64_t returns, bool of_states) {
  return returns * kSecond / (of_states ? kStateRunsInSecond : kPingsInSecond);
}

Duration moment_within(Duration burst, uint64_t seed) {
  return static_cast<Duration>(hash({}, seed) % static_cast<uint64_t>(burst + 1));
}

std::unique_ptr<Traffic> fleet_traffic(const Site& site) {
  return std::make_unique<FleetTraffic>(site);
}

}  // namespace jobcache::bench
