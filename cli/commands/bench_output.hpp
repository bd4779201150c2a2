// A benchmark's results for people: in a terminal, and as a page.
#pragma once

#include <string>
#include <vector>

#include "bench/result.hpp"
#include "output.hpp"

namespace jobcache::cli {

struct BenchRun {
  std::string host;
  Time time = 0;
  std::string options;  // A msgpack map.
  std::vector<bench::Result> results;

  // A store goes by its scheme, unless another has the same.
  std::string label_of(const bench::Result& result) const;
  // The results of each workload and operation, in the order in which they came.
  std::vector<std::vector<const bench::Result*>> by_title() const;
  std::string conditions() const;  // Version, host, time and options, on one line.
};

struct BenchTable {
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
};

std::string with_decimals(double number, int decimals);
std::string title_of(const bench::Result& result);
std::string latency_text(bench::Nanoseconds time);  // In milliseconds.
std::string answer_of(const bench::Forecast& forecast, std::string_view store);

BenchTable figures_of(const BenchRun& run, bool with_bars);
BenchTable changes_of(const BenchRun& run);  // Of the results that were compared.

// What the run comes to, in a few sentences.
struct Conclusion {
  std::string text;
  bool good = true;
};
std::vector<Conclusion> conclusions_of(const BenchRun& run);

inline constexpr std::string_view kBenchTitle = "jobcache bench on ";  // And the host.
std::string bench_page(const BenchRun& run);

}  // namespace jobcache::cli
