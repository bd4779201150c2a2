#include "bench/bench.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

using bench::Result;

constexpr int kRateBarWidth = 16;

std::string latency_text(bench::Nanoseconds time) {
  const double milliseconds = static_cast<double>(time) / 1e6;
  const int decimals = milliseconds < 1 ? 3 : milliseconds < 100 ? 1 : 0;
  char text[32];
  std::snprintf(text, sizeof text, "%.*f", decimals, milliseconds);
  return text;
}

std::string rate_bar(double rate, double best) {
  std::string bar;
  for (int i = 0; i < kRateBarWidth && i * best < rate * kRateBarWidth; ++i) bar += "█";
  return bar;
}

std::string title_of(const Result& result) {
  if (result.workload != "reads" && result.workload != "mixed") return result.workload;
  return concat(result.workload, ": ", result.operation);
}

// A store goes by its scheme, unless another has the same.
std::string label_of(const std::string& store, const std::vector<Result>& results) {
  const std::string scheme = store.substr(0, store.find("://"));
  const bool shared = std::ranges::any_of(results, [&](const Result& other) {
    return other.store != store && other.store.starts_with(scheme + "://");
  });
  return shared ? store : scheme;
}

void print_side_by_side(const std::vector<Result>& results, Output& output) {
  std::vector<std::string> titles;
  for (const Result& result : results) {
    if (std::ranges::count(titles, title_of(result)) == 0) titles.push_back(title_of(result));
  }
  const auto if_known = [](std::optional<int64_t> number) {
    return number ? with_commas(*number) : "";
  };
  std::vector<std::vector<Cell>> rows;
  for (const std::string& title : titles) {
    double best = 0;
    for (const Result& result : results) {
      if (title_of(result) == title) best = std::max(best, result.per_second());
    }
    std::string heading = title;
    for (const Result& result : results) {
      if (title_of(result) != title) continue;
      rows.push_back(
          {{std::exchange(heading, ""), Colour::kBold},
           {label_of(result.store, results)},
           {with_commas(std::llround(result.per_second()))},
           {rate_bar(result.per_second(), best), result.lost > 0 ? Colour::kRed : Colour::kGreen},
           {latency_text(result.latencies.percentile(50))},
           {latency_text(result.latencies.percentile(99))},
           {latency_text(result.latencies.longest())},
           {if_known(result.bytes_per_return)},
           {if_known(result.inodes)},
           {size_text(result.peak_memory)}});
    }
  }
  std::vector<Column> columns = {
      {"WORKLOAD"}, {"STORE", Column::kElastic}, {"PER SECOND", Column::kNumber}, {""}};
  for (const char* title : {"P50 MS", "P99 MS", "MAX MS", "BYTES", "INODES", "MEMORY"}) {
    columns.push_back({title, Column::kNumber});
  }
  output.table(columns, rows);
}

// Returns whether all is well.
bool report_troubles(const Result& result, Output& output) {
  const std::string where = concat(result.store, ", ", title_of(result), ": ");
  if (result.retries > 0) {
    output.note(concat("jobcache: warning: ", where, with_commas(result.retries),
                       " calls found the store unreachable or too slow, and were made again"));
  }
  if (result.lost > 0) {
    output.note(concat("jobcache: ", where, with_commas(result.lost),
                       " acknowledged returns were lost or came back changed"));
  }
  return result.lost == 0;
}

Exit run_bench(const Setup& setup, const Request& request, Output& output) {
  bench::Settings settings;
  settings.writers = request.count("writers").value_or(settings.writers);
  settings.minions = request.count("minions").value_or(settings.minions);
  settings.batch = request.count("batch").value_or(settings.batch);
  settings.duration = request.duration("duration").value_or(settings.duration);
  settings.check();
  std::vector<bench::Workload> workloads;
  for (const std::string& name : request.texts("workload")) {
    workloads.push_back(bench::workload_named(name));
  }
  if (workloads.empty()) workloads = bench::all_workloads();

  std::vector<Options> stores;
  for (const std::string& url : request.texts("stores")) {
    bench::require_empty_store(stores.emplace_back(setup.options_for(url)));
  }
#ifndef NDEBUG
  output.note("jobcache: warning: this is a debug build, so its figures are far too low");
#endif

  std::vector<Result> results;
  for (const Options& store : stores) {
    settings.progress = [&](std::string_view label, int64_t done, int64_t total) {
      output.progress(concat(store.url.substr(0, store.url.find(':')), ": ", label), done, total);
    };
    bench::run(store, settings, workloads, [&](const Result& result) {
      results.push_back(result);
      if (output.for_people()) return;
      output.row(row_of(result));
      output.flush();
    });
  }
  if (output.for_people()) print_side_by_side(results, output);
  bool sound = true;
  for (const Result& result : results) sound &= report_troubles(result, output);
  return sound ? kFine : kFailure;
}

const Registered<Command> kBenchCommand(
    {"bench",
     "Measure how fast empty stores take and give back a made-up fleet's returns",
     "jobcache bench file:///var/tmp/bench sqlite:///var/tmp/bench.db\n"
     "jobcache bench postgresql://salt@db.example.com/scratch --writers 8 --minions 5000\n"
     "jobcache bench file:///var/tmp/bench --workload mixed --duration 5m",
     {{"stores", Parameter::kTexts, "URL", "A new or empty store", Parameter::kRequired},
      {"workload", Parameter::kTexts, "NAME",
       "ping, highstate, scheduled, reads or mixed (default: all)"},
      {"writers", Parameter::kCount, "N", "Processes that write, like worker_threads (default: 2)"},
      {"minions", Parameter::kCount, "N", "Minions in the fleet (default: 1000)"},
      {"batch", Parameter::kCount, "N", "Returns in one write (default: 1, as in a master)"},
      {"duration", Parameter::kDuration, "DURATION", "Of each workload (default: 3s)"}},
     run_bench});

}  // namespace
}  // namespace jobcache::cli
