#include "bench/forecast.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/store_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/playback.hpp"
#include "bench/scratch.hpp"

namespace jobcache::bench {
namespace {

// The room that a backend takes beyond what it tells of the jobs that it holds.
struct Overhead {
  double factor = 1.2;  // A store on disk gives expired room back, or reuses it, in steps.
  int64_t fixed = 0;
  int64_t log = 0;
};

Overhead overhead_of(std::string_view backend) {
  if (backend.starts_with("redis")) return {.factor = 1};
  // It tells the size of its live rows. Dead ones wait for a vacuum, the feed is a table of its
  // own, and the write-ahead log grows to max_wal_size.
  if (backend == "postgres") return {.factor = 1.4, .fixed = 1 << 20, .log = 1 << 30};
  return {};
}

// Writes a sample of each stream, and sees how much the store grows. Counts the lost writes.
int64_t forecast_room(const Scratch& scratch, const Site& site, const Traffic& traffic,
                      const Overhead& overhead, Forecast& forecast) {
  scratch.create();
  std::optional<int64_t> before = scratch.footprint().bytes;
  int64_t fixed = overhead.fixed + before.value_or(0);
  double held = 0;
  double most_held = -1;
  double per_second = 0;
  bool for_ever = false;
  int64_t lost = 0;
  for (const Stream& stream : traffic.streams) {
    if (stream.sample.arrivals.empty()) continue;
    Playback sample(scratch.options(), site, traffic, stream.sample);
    sample.backdated();
    const int64_t after = scratch.footprint().bytes.value_or(0);
    scratch.follow();
    lost += sample.count_lost();
    if (interrupted()) return lost;
    const double bytes = std::max<int64_t>(after - before.value_or(0), 0) / sample.weight_stored();
    held += bytes * stream.weight_held;
    per_second += bytes * stream.weight_per_second;
    for_ever |= stream.keep == kForever;
    if (bytes * stream.weight_held > most_held) forecast.keep = stream.keep;
    most_held = std::max(most_held, bytes * stream.weight_held);
    before = scratch.footprint().bytes;
    fixed += std::max<int64_t>(before.value_or(0) - after, 0);  // The records of the minions.
  }
  if (!before) return lost;
  forecast.bytes_per_day = std::llround(per_second * kDay / kSecond);
  if (!for_ever) forecast.room = fixed + std::llround(held * overhead.factor);
  return lost;
}

// The longest that a return would wait for a worker. `costs` are the seconds that all workers
// together need for a unit of each stream's weight.
double longest_wait(const std::vector<Burst>& bursts, const std::vector<double>& costs) {
  std::map<Duration, double> changes;  // To the work that arrives in a unit of time.
  for (const Burst& burst : bursts) {
    const Duration span = std::max<Duration>(burst.span, 1);
    const double rate = burst.weight * costs[burst.stream] * kSecond / span;
    changes[burst.start] += rate;
    changes[burst.start + span] -= rate;
  }
  double rate = 0;
  double queue = 0;
  double longest = 0;
  Duration last = changes.empty() ? 0 : changes.begin()->first;
  for (const auto& [time, change] : changes) {
    queue = std::max(queue + (rate - 1) * (time - std::exchange(last, time)), 0.0);
    longest = std::max(longest, queue);
    rate += change;
  }
  return longest;
}

// Stores a sprint of each stream as fast as it can. From that follows by how much the minions can
// be multiplied, so that the workers and the follower keep up in the long run, and no return waits
// past Salt's timeout at the peak. Counts the lost writes.
int64_t forecast_headroom(const Scratch& scratch, const Site& site, const Traffic& traffic,
                          Forecast& forecast) {
  std::vector<double> costs(traffic.streams.size());
  Playback::Speed busy;  // In each second of the long run.
  int64_t lost = 0;
  for (size_t i = 0; i < costs.size(); ++i) {
    const Stream& stream = traffic.streams[i];
    if (stream.sprint.arrivals.empty()) continue;
    Playback sprint(scratch.options(), site, traffic, stream.sprint);
    const Playback::Speed speed = sprint.flat_out();
    lost += sprint.count_lost();
    if (interrupted()) return lost;
    costs[i] = speed.writing / sprint.weight_stored();
    busy.writing += costs[i] * stream.weight_per_second;
    busy.following += speed.following / sprint.weight_stored() * stream.weight_per_second;
  }
  // The follower always ends last. It is the limit if it then needs longer than the writes took.
  forecast.headroom = 1 / busy.following;
  forecast.limit =
      busy.following > 2 * busy.writing ? Forecast::Limit::kFollower : Forecast::Limit::kWrites;

  const auto is_borne = [&](double times) {
    return longest_wait(traffic.peak_of(times), costs) <= site.patience;
  };
  if (is_borne(forecast.headroom)) return lost;
  forecast.limit = Forecast::Limit::kBurst;
  double low = 0;
  for (int step = 0; step < 40; ++step) {
    const double middle = (low + forecast.headroom) / 2;
    (is_borne(middle) ? low : forecast.headroom) = middle;
  }
  return lost;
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
    const std::string backend = plugin_name_for(options.url);
    const Overhead overhead = overhead_of(backend);
    Forecast forecast{.minions = traffic.minions,
                      .in_memory = backend.starts_with("redis"),
                      .log = overhead.log,
                      .history = traffic.history};
    int64_t lost = forecast_room(scratch, site, traffic, overhead, forecast);
    if (interrupted()) return;

    Playback at_pace(scratch.options(), site, traffic, traffic.peak);
    Result result = at_pace.at_pace();
    if (interrupted()) return;
    lost += at_pace.count_lost();
    lost += forecast_headroom(scratch, site, traffic, forecast);
    if (interrupted()) return;

    result.store = scratch.name();
    result.workload = traffic.history > 0 ? "replay" : "fleet";
    result.lost = lost;
    forecast.highstate = at_pace.visibility();
    forecast.objection = objection_to(result, forecast, site);
    result.forecast = forecast;
    answer = result;
  });
  return answer;
}

}  // namespace jobcache::bench
