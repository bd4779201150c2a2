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
double allowance_for_expired(std::string_view url) {
  return plugin_name_for(url) == "redis" ? 1 : 1.2;
}

// Writes a sample of each stream, and sees how much the store grows. Returns how many were lost.
int64_t forecast_room(const Scratch& scratch, const Site& site, const Traffic& traffic,
                      Forecast& forecast) {
  scratch.create();
  std::optional<int64_t> before = scratch.footprint().bytes;
  const int64_t empty = before.value_or(0);
  double held = 0;
  double per_second = 0;
  int64_t lost = 0;
  for (const Stream& stream : traffic.streams) {
    if (stream.sample.arrivals.empty()) continue;
    forecast.keeps.insert(stream.keep);
    Playback sample(scratch.options(), site, traffic, stream.sample);
    sample.backdated();
    const std::optional<int64_t> after = scratch.footprint().bytes;
    lost += sample.count_lost();
    if (interrupted()) return lost;
    double weight = 0;
    for (size_t i = 0; i < stream.sample.arrivals.size(); ++i) {
      if (sample.took(i) > 0) weight += stream.sample.arrivals[i].weight;
    }
    const double bytes = std::max<int64_t>(after.value_or(0) - before.value_or(0), 0) / weight;
    held += bytes * stream.weight_held;
    per_second += bytes * stream.weight_per_second;
    before = after;
  }
  if (!before) return lost;
  forecast.bytes_per_day = std::llround(per_second * kDay / kSecond);
  if (!forecast.keeps.contains(kForever)) {
    forecast.room = empty + std::llround(held * allowance_for_expired(scratch.options().url));
  }
  return lost;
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

// The most by which the load can be multiplied, so that the workers keep up in the long run and the
// queue before them never outlasts `patience` at the peak.
double headroom_of(const Traffic& traffic, const std::vector<double>& costs, Duration patience) {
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
  double high = 1 / busy;
  for (int step = 0; step < 40; ++step) {
    const double middle = (low + high) / 2;
    (is_borne(middle) ? low : high) = middle;
  }
  return low;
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
  return forecast.headroom >= 1 ? "" : "it is too slow to keep that up";
}

}  // namespace

std::vector<Result> assess(const Options& options, const Site& site, const Traffic& traffic) {
  const Scratch scratch(options, site.progress);
  std::vector<Result> results;
  scratch.borrow([&] {
    // Room comes first, since a store that has had jobs erased may fill their gaps.
    Forecast forecast{.minions = traffic.minions, .history = traffic.history};
    int64_t lost = forecast_room(scratch, site, traffic, forecast);

    Playback at_pace(scratch.options(), site, traffic, traffic.peak);
    Playback flat_out(scratch.options(), site, traffic, traffic.peak);
    if (!interrupted()) results.push_back(at_pace.at_pace());
    if (!interrupted()) results.push_back(flat_out.flat_out());
    if (interrupted()) return;
    lost += at_pace.count_lost() + flat_out.count_lost();

    results[0].lost = lost;
    forecast.highstate = at_pace.visibility();
    forecast.headroom =
        headroom_of(traffic, costs_of(traffic, flat_out, results[1].seconds), site.patience);
    forecast.objection = objection_to(results[0], forecast, site);
    results[0].forecast = forecast;
  });
  for (Result& result : results) {
    result.store = scratch.name();
    result.workload = traffic.history > 0 ? "replay" : "fleet";
  }
  return results;
}

}  // namespace jobcache::bench
