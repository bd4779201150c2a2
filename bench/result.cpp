#include "bench/result.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace jobcache::bench {
namespace {

void pack_if_known(Packer& out, std::optional<int64_t> number) {
  number ? out.integer(*number) : out.nil();
}

double to_thousandths(double number) { return std::round(number * 1000) / 1000; }

void add_forecast(const Forecast& forecast, MapPacker& row) {
  row["holds"].boolean(forecast.objection.empty());
  row["headroom"].number(to_thousandths(forecast.headroom));
  row["limit"].string(
      std::array{"writes", "burst", "follower"}.at(static_cast<size_t>(forecast.limit)));
  Packer& visible = row["visible_seconds"];
  const auto after = forecast.highstate.value_or(Visibility()).after;
  after ? visible.seconds(*after) : visible.nil();
  pack_if_known(row["room_bytes"], forecast.room);
  pack_if_known(row["buy_bytes"], forecast.room_to_buy());
  pack_if_known(row["bytes_per_day"], forecast.bytes_per_day);
}

std::string packed_comparison(const Comparison& old) {
  MapPacker map;
  map["store"].text(old.store);
  map["per_second"].number(old.per_second);
  map["p99_ms"].number(old.p99_ms);
  if (old.change) {
    map["change"].number(to_thousandths(*old.change));
    map["noise"].number(to_thousandths(old.noise));
    map["beyond_noise"].boolean(old.beyond_noise);
  }
  return map.take();
}

}  // namespace

// The forecast may be a quarter off, and a store needs free room to tidy itself in.
std::optional<int64_t> Forecast::room_to_buy() const {
  constexpr int64_t kGibibyte = int64_t{1} << 30;
  if (!room) return std::nullopt;
  return (2 * *room / kGibibyte + 1) * kGibibyte + log;
}

int64_t Result::count() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }

double Result::per_second() const {
  return seconds > 0 ? static_cast<double>(count()) / seconds : 0;
}

void Result::set_growth(const Footprint& before, const Footprint& after) {
  if (after.bytes && count() > 0) {
    bytes_per_return = std::max<int64_t>(*after.bytes - before.bytes.value_or(0), 0) / count();
  }
  if (after.inodes) inodes = *after.inodes - before.inodes.value_or(0);
}

MapPacker row_of(const Result& result) {
  MapPacker row;
  const auto milliseconds = [&row](std::string_view key, Nanoseconds time) {
    row[key].number(static_cast<double>(time) / 1e6);
  };
  row["store"].text(result.store);
  row["workload"].text(result.workload);
  row["operation"].text(result.operation);
  row["count"].integer(result.count());
  Packer& counts = row["counts"].array(result.counts.size());
  for (const int64_t count : result.counts) counts.integer(count);
  row["seconds"].number(result.seconds);
  row["per_second"].number(std::round(result.per_second() * 10) / 10);
  milliseconds("p50_ms", result.latencies.percentile(50));
  milliseconds("p99_ms", result.latencies.percentile(99));
  milliseconds("max_ms", result.latencies.longest());
  pack_if_known(row["bytes_per_return"], result.bytes_per_return);
  pack_if_known(row["inodes"], result.inodes);
  row["idle_memory"].integer(result.idle_memory);
  row["peak_memory"].integer(result.peak_memory);
  row["retries"].integer(result.retries);
  row["restarts"].integer(result.restarts);
  row["lost"].integer(result.lost);
  row["noise"].number(to_thousandths(result.pace.noise()));
  row["held_up"].number(to_thousandths(result.held_up));
  if (result.forecast) add_forecast(*result.forecast, row);
  if (result.compared) row["compared"].raw(packed_comparison(*result.compared));
  return row;
}

}  // namespace jobcache::bench
