#include <algorithm>
#include <cmath>
#include <cstdio>
#include <jobcache/cache.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "commands/bench_output.hpp"

namespace jobcache::cli {
namespace {

constexpr int kRateBarWidth = 16;

std::string rate_bar(double rate, double best) {
  std::string bar;
  for (int i = 0; i < kRateBarWidth && i * best < rate * kRateBarWidth; ++i) bar += "█";
  return bar;
}

}  // namespace

std::string with_decimals(double number, int decimals) {
  char text[32];
  std::snprintf(text, sizeof text, "%.*f", decimals, number);
  return text;
}

std::string BenchRun::label_of(const bench::Result& result) const {
  const std::string scheme = result.store.substr(0, result.store.find("://"));
  const bool shared = std::ranges::any_of(results, [&](const bench::Result& other) {
    return other.store != result.store && other.store.starts_with(scheme + "://");
  });
  return shared ? result.store : scheme;
}

std::vector<std::vector<const bench::Result*>> BenchRun::by_title() const {
  std::vector<std::vector<const bench::Result*>> groups;
  for (const bench::Result& result : results) {
    const auto group = std::ranges::find(groups, title_of(result),
                                         [](const auto& each) { return title_of(*each[0]); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&result);
  }
  return groups;
}

std::string BenchRun::conditions() const {
  std::vector<std::string> settings;
  for (const auto& [name, value] : Value::trusted(options).entries()) {
    const bool is_span = name.text() != "minions" && name.text() != "writers" &&
                         name.text() != "batch" && value.number() > 0;
    settings.push_back(concat(
        name.text(), " ",
        is_span ? duration_text(std::llround(*value.number() * kSecond)) : text_or_json(value)));
  }
  return concat("jobcache ", version(), " on ", host, " at ", iso_time(time).substr(0, 19),
                "Z: ", join(settings, ", "));
}

std::string title_of(const bench::Result& result) {
  if (result.workload != "reads" && result.workload != "mixed") return result.workload;
  return concat(result.workload, ": ", result.operation);
}

std::string latency_text(bench::Nanoseconds time) {
  const double milliseconds = static_cast<double>(time) / 1e6;
  return with_decimals(milliseconds, milliseconds < 1 ? 3 : milliseconds < 100 ? 1 : 0);
}

BenchTable figures_of(const BenchRun& run, bool with_bars) {
  BenchTable table{
      {{"WORKLOAD"}, {"STORE", Column::kElastic}, {"PER SECOND", Column::kNumber}, {""}}};
  for (const char* title : {"P50 MS", "P99 MS", "MAX MS", "BYTES", "INODES", "MEMORY"}) {
    table.columns.push_back({title, Column::kNumber});
  }
  const auto if_known = [](std::optional<int64_t> number) {
    return number ? with_commas(*number) : "";
  };
  for (const auto& group : run.by_title()) {
    const double best = std::ranges::max(group, {}, &bench::Result::per_second)->per_second();
    for (const bench::Result* result : group) {
      table.rows.push_back({{result == group[0] ? title_of(*result) : "", Colour::kBold},
                            {run.label_of(*result)},
                            {with_commas(std::llround(result->per_second()))},
                            {with_bars ? rate_bar(result->per_second(), best) : "",
                             result->is_sound() ? Colour::kGreen : Colour::kRed},
                            {latency_text(result->latencies.percentile(50))},
                            {latency_text(result->latencies.percentile(99))},
                            {latency_text(result->latencies.longest())},
                            {if_known(result->bytes_per_return)},
                            {if_known(result->inodes)},
                            {size_text(result->peak_memory)}});
    }
  }
  return table;
}

BenchTable changes_of(const BenchRun& run) {
  BenchTable table{{{"WORKLOAD"}, {"STORE", Column::kElastic}}};
  for (const char* title : {"P99 WAS", "P99 MS", "RATE WAS", "PER SECOND", "CHANGE", "NOISE"}) {
    table.columns.push_back({title, Column::kNumber});
  }
  table.columns.push_back({""});
  const auto percent = [](double share) { return concat(std::llround(share * 100), "%"); };
  for (const auto& group : run.by_title()) {
    for (const bench::Result* result : group) {
      if (!result->compared) continue;
      const bench::Comparison& old = *result->compared;
      auto& row = table.rows.emplace_back(
          std::vector<Cell>{{title_of(*result), Colour::kBold},
                            {run.label_of(*result)},
                            {latency_text(std::llround(old.p99_ms * 1e6))},
                            {latency_text(result->latencies.percentile(99))}});
      if (!old.change) continue;
      const Cell meaning = !old.beyond_noise ? Cell{"within the noise", Colour::kDim}
                           : old.change > 0  ? Cell{"faster", Colour::kGreen}
                                             : Cell{"slower", Colour::kRed};
      row.insert(row.end(), {{with_commas(std::llround(old.per_second))},
                             {with_commas(std::llround(result->per_second()))},
                             {(old.change > 0 ? "+" : "") + percent(*old.change)},
                             {percent(old.noise)},
                             meaning});
    }
  }
  return table;
}

}  // namespace jobcache::cli
