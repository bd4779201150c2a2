#include "bench/result.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/packer.hpp"

namespace jobcache::bench {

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

std::string row_of(const Result& result) {
  MapPacker row;
  const auto milliseconds = [&row](std::string_view key, Nanoseconds time) {
    row[key].number(static_cast<double>(time) / 1e6);
  };
  const auto if_known = [&row](std::string_view key, std::optional<int64_t> number) {
    number ? row[key].integer(*number) : row[key].nil();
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
  if_known("bytes_per_return", result.bytes_per_return);
  if_known("inodes", result.inodes);
  row["idle_memory"].integer(result.idle_memory);
  row["peak_memory"].integer(result.peak_memory);
  row["retries"].integer(result.retries);
  row["restarts"].integer(result.restarts);
  row["lost"].integer(result.lost);
  return row.take();
}

}  // namespace jobcache::bench
