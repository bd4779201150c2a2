#include "bench/forecast.hpp"

#include <algorithm>
#include <cmath>

#include "base/store_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/playback.hpp"
#include "bench/scratch.hpp"

namespace jobcache::bench {
namespace {

// Redis frees an expired job at once. A store on disk gives room back or reuses it in steps.
constexpr double kAllowanceForExpired = 1.2;

struct Samples {
  int64_t lost = 0;
  double following = 0;  // The share of its time for which the follower would be busy.
};

// Writes a sample of each stream, and sees how much the store grows and how long the follower
// takes.
Samples forecast_room(const Scratch& scratch, const Site& site, const Traffic& traffic,
                      Forecast& forecast) {
  scratch.create();
  std::optional<int64_t> before = scratch.footprint().bytes;
  int64_t fixed = before.value_or(0);
  double held = 0;
  double most_held = -1;
  double per_second = 0;
  bool for_ever = false;
  Samples samples;
  for (const Stream& stream : traffic.streams) {
    if (stream.sample.arrivals.empty()) continue;
    Playback sample(scratch.options(), site, traffic, stream.sample);
    sample.backdated();
    const int64_t after = scratch.footprint().bytes.value_or(0);
    const double following = scratch.seconds_to_follow();
    samples.lost += sample.count_lost();
    if (interrupted()) return samples;
    double weight = 0;
    for (size_t i = 0; i < stream.sample.arrivals.size(); ++i) {
      if (sample.took(i) > 0) weight += stream.sample.arrivals[i].weight;
    }
    const double bytes = std::max<int64_t>(after - before.value_or(0), 0) / weight;
    held += bytes * stream.weight_held;
    per_second += bytes * stream.weight_per_second;
    samples.following += following / weight * stream.weight_per_second;
    for_ever |= stream.keep == kForever;
    if (bytes * stream.weight_held > most_held) forecast.keep = stream.keep;
    most_held = std::max(most_held, bytes * stream.weight_held);
    before = scratch.footprint().bytes;
    fixed += std::max<int64_t>(before.value_or(0) - after, 0);  // The records of the minions.
  }
  if (!before) return samples;
  forecast.bytes_per_day = std::llround(per_second * kDay / kSecond);
  if (!for_ever)
    forecast.room = fixed + std::llround(held * (forecast.in_memory ? 1 : kAllowanceForExpired));
  return samples;
}

// For each stream, the seconds that all workers together need for a unit of its weight.
std::vector<double> costs_of(const Traffic& traffic, const Playback& flat_out, double seconds) {
  struct Sum {
    double took = 0;
    double weight = 0;
  };
  std::vector<Sum> sums(traffic.streams.size());
  Sum all;
  for (size_t i = 0; i < traffic.peak.arrivals.size(); ++i) {
    const Arrival& arrival = traffic.peak.arrivals[i];
    if (flat_out.took(i) == 0) continue;
    for (Sum* sum : {&sums[traffic.peak.jobs[arrival.job].stream], &all}) {
      sum->took += flat_out.took(i);
      sum->weight += arrival.weight;
    }
  }
  std::vector<double> costs;
  for (const Sum& own : sums) {
    const Sum& sum = own.weight > 0 ? own : all;
    costs.push_back(seconds * sum.took / all.took / sum.weight);
  }
  return costs;
}

// The most by which the load can be multiplied, so that the workers and the follower keep up in the
// long run, and the queue before the workers never outlasts `patience` at the peak.
void forecast_headroom(const Traffic& traffic, const std::vector<double>& costs, double following,
                       Duration patience, Forecast& forecast) {
  const auto is_borne = [&](double times) {
    double queue = 0;
    Duration last = 0;
    return std::ranges::all_of(traffic.peak.arrivals, [&](const Arrival& arrival) {
      queue = std::max<double>(queue - (arrival.due - std::exchange(last, arrival.due)), 0);
      queue += times * costs[traffic.peak.jobs[arrival.job].stream] * arrival.weight * kSecond;
      return queue <= patience;
    });
  };
  double busy = 0;
  for (size_t i = 0; i < costs.size(); ++i) busy += costs[i] * traffic.streams[i].weight_per_second;
  double low = 0;
  double high = 1 / std::max(busy, following);
  forecast.headroom = high;
  forecast.limit = busy < following ? Forecast::Limit::kFollower : Forecast::Limit::kWrites;
  if (is_borne(high)) return;
  for (int step = 0; step < 40; ++step) {
    const double middle = (low + high) / 2;
    (is_borne(middle) ? low : high) = middle;
  }
  forecast.headroom = low;
  forecast.limit = Forecast::Limit::kBurst;
}

// Why the store does not hold, the gravest cause first. Empty if it does.
std::string objection_to(const Result& paced, const Forecast& forecast, const Site& site) {
  if (paced.lost > 0) {
    return concat("it lost or changed acknowledged writes (", with_commas(paced.lost), ")");
  }
  if (paced.retries > 0) {
    return concat("writes failed or timed out (", with_commas(paced.retries),
                  "), which a master would have had to spool");
  }
  if (paced.latencies.longest() / 1000 > site.patience) {
    return concat("returns waited longer than Salt's timeout of ", duration_text(site.patience));
  }
  if (forecast.highstate && !forecast.highstate->after) {
    return "another process could not see a highstate's returns in time";
  }
  return forecast.headroom >= 1 ? ""
         : forecast.limit == Forecast::Limit::kFollower
             ? "the records of the minions would fall ever further behind"
             : "it is too slow to keep that up";
}

}  // namespace

std::optional<Result> assess(const Options& options, const Site& site, const Traffic& traffic) {
  const Scratch scratch(options, site.progress);
  std::optional<Result> answer;
  scratch.borrow([&] {
    // Room comes first, since a store that has had jobs erased may fill their gaps.
    Forecast forecast{.minions = traffic.minions,
                      .in_memory = plugin_name_for(options.url) == "redis",
                      .history = traffic.history};
    const Samples samples = forecast_room(scratch, site, traffic, forecast);
    if (interrupted()) return;

    Playback at_pace(scratch.options(), site, traffic, traffic.peak);
    Result result = at_pace.at_pace();
    if (interrupted()) return;
    Playback flat_out(scratch.options(), site, traffic, traffic.peak);
    const double seconds = flat_out.flat_out().seconds;
    if (interrupted()) return;

    result.store = scratch.name();
    result.workload = traffic.history > 0 ? "replay" : "fleet";
    result.lost = samples.lost + at_pace.count_lost() + flat_out.count_lost();
    forecast.highstate = at_pace.visibility();
    forecast_headroom(traffic, costs_of(traffic, flat_out, seconds), samples.following,
                      site.patience, forecast);
    forecast.objection = objection_to(result, forecast, site);
    result.forecast = forecast;
    answer = result;
  });
  return answer;
}

}  // namespace jobcache::bench
