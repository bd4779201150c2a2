#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "commands/bench_output.hpp"
#include "print/html.hpp"

namespace jobcache::cli {
namespace {

using ResultsOfTitle = std::vector<const bench::Result*>;

constexpr int kSeriesTones = 6;
constexpr int kRateRowHeight = 38;
constexpr int kLatencyHeight = 140;
constexpr std::pair<double, const char*> kPercentiles[] = {
    {50, "p50"}, {75, "p75"}, {90, "p90"}, {99, "p99"}, {99.9, "p99.9"}, {100, "max"}};

// Widths are percentages, so that text keeps its size on any screen.
class BenchCharts {
 public:
  explicit BenchCharts(const BenchRun& run) : run_(run) {
    for (const bench::Result& result : run.results) {
      tones_.emplace(result.store, concat("s", tones_.size() % kSeriesTones + 1));
    }
  }

  Html rates(const ResultsOfTitle& results) const {
    const double best = std::ranges::max(results, {}, &bench::Result::per_second)->per_second();
    Html bars;
    int y = 0;
    for (const bench::Result* result : results) {
      bars += html(
          "<g class='{}'><text y='{}'>{}</text><text x='100%' y='{}' text-anchor='end'>{}</text>"
          "<rect y='{}' width='{}%' height='12' rx='3'/></g>",
          tones_.at(result->store), y + 12, run_.label_of(*result), y + 12,
          with_commas(std::llround(result->per_second())), y + 18,
          100 * result->per_second() / std::max(best, 1e-9));
      y += kRateRowHeight;
    }
    return html("<h3>Per second</h3><svg height='{}' role='img' aria-label='Rate of {}'>{}</svg>",
                y, title_of(*results[0]), bars);
  }

  // On a scale of powers of ten.
  Html latencies(const ResultsOfTitle& results) const {
    const auto power = [](bench::Nanoseconds time) {
      return std::log10(std::max<double>(time, 1));
    };
    double low = INFINITY;
    double high = 0;
    for (const bench::Result* result : results) {
      low = std::min(low, std::floor(power(result->latencies.percentile(50))));
      high = std::max(high, std::floor(power(result->latencies.longest())) + 1);
    }
    const auto y_of = [&](double at) { return 6 + kLatencyHeight * (high - at) / (high - low); };
    const auto x_of = [](size_t i) { return 18 + 77.0 * i / (std::size(kPercentiles) - 1); };

    Html shapes;
    for (int at = static_cast<int>(low); at <= high; ++at) {
      const std::string label = at >= 6 ? with_commas(std::llround(std::pow(10, at - 6)))
                                        : concat("0.", std::string(5 - at, '0'), "1");
      shapes += html(
          "<line x1='14%' x2='100%' y1='{}' y2='{}'/>"
          "<text x='12%' y='{}' text-anchor='end'>{}</text>",
          y_of(at), y_of(at), y_of(at) + 4, label);
    }
    for (size_t i = 0; i < std::size(kPercentiles); ++i) {
      shapes += html("<text x='{}%' y='{}' text-anchor='middle'>{}</text>", x_of(i),
                     kLatencyHeight + 24, kPercentiles[i].second);
    }
    for (const bench::Result* result : results) {
      Html series;
      for (size_t i = 0; i < std::size(kPercentiles); ++i) {
        const auto time_at = [&](size_t at) {
          const double percent = kPercentiles[at].first;
          return percent < 100 ? result->latencies.percentile(percent)
                               : result->latencies.longest();
        };
        const size_t before = i > 0 ? i - 1 : 0;
        series += html(
            "<line x1='{}%' y1='{}' x2='{}%' y2='{}' style='stroke:var(--tone);stroke-width:2'/>"
            "<circle cx='{}%' cy='{}' r='3.5'><title>{}, {}: {} ms</title></circle>",
            x_of(before), y_of(power(time_at(before))), x_of(i), y_of(power(time_at(i))), x_of(i),
            y_of(power(time_at(i))), run_.label_of(*result), kPercentiles[i].second,
            latency_text(time_at(i)));
      }
      shapes += html("<g class='{}'>{}</g>", tones_.at(result->store), series);
    }
    return html(
        "<h3>Latency in ms{}</h3><svg height='{}' role='img' aria-label='Latency of {}'>{}</svg>",
        results[0]->forecast ? ", from when each return was due" : "", kLatencyHeight + 30,
        title_of(*results[0]), shapes);
  }

 private:
  const BenchRun& run_;
  std::map<std::string, std::string> tones_;  // By store.
};

Html bench_table_section(std::string_view title, const BenchTable& table) {
  const auto alignment = [&](size_t i) {
    return table.columns[i].fit == Column::kNumber ? "number" : "";
  };
  Html rows;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    rows += html("<th class='{}'>{}</th>", alignment(i), table.columns[i].title);
  }
  for (std::vector<Cell> cells : table.rows) {
    cells.resize(table.columns.size());
    rows += html("\n<tr>");
    for (size_t i = 0; i < cells.size(); ++i) {
      const Colour colour = cells[i].colour;
      const char* tone = colour == Colour::kRed ? "failed" : colour == Colour::kGreen ? "ok" : "";
      rows += html("<td class='{} toned {}'>{}</td>", alignment(i), tone, cells[i].text);
    }
  }
  return html(
      "<section><h2>{}</h2><div class='scroll' tabindex='0'>"
      "<table style='white-space:nowrap'><tr>{}</table></div></section>\n",
      title, rows);
}

}  // namespace

std::string bench_page(const BenchRun& run) {
  Html body = html("<h1>Benchmark</h1><p>{}</p>\n", run.conditions());
  for (const Conclusion& conclusion : conclusions_of(run)) {
    body +=
        html("<p class='banner {}'>{}</p>\n", conclusion.good ? "ok" : "failed", conclusion.text);
  }
  if (const BenchTable changes = changes_of(run); !changes.rows.empty()) {
    body += bench_table_section("Against the earlier run", changes);
  }
  const BenchCharts charts(run);
  Html sections;
  for (const ResultsOfTitle& results : run.by_title()) {
    sections += html("<section><h2>{}</h2>{}{}</section>\n", title_of(*results[0]),
                     charts.rates(results), charts.latencies(results));
  }
  body += html("<div class='columns'>{}</div>", sections);
  body += bench_table_section("Figures", figures_of(run, false));
  return html_page(concat(kBenchTitle, run.host), body);
}

}  // namespace jobcache::cli
