#include "bench/bench.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <jobcache/files.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/comparison.hpp"
#include "bench/forecast.hpp"
#include "bench/replay.hpp"
#include "command.hpp"
#include "commands/bench_output.hpp"
#include "commands/bench_site.hpp"

namespace jobcache::cli {
namespace {

using bench::Result;
using EachResult = std::function<void(const Result&)>;

// What is done to each store, and the options that say so.
struct Measurement {
  MapPacker options;
  std::function<void(const Options& store, const bench::Progress&, const EachResult&)> run;
};

void refuse_options_of_other_modes(const Request& request) {
  const bool replays = request.text("replay").has_value();
  const bool paced = replays || request.flag("fleet");
  const auto refuse = [&](std::initializer_list<const char*> names, std::string_view why) {
    for (const char* name : names) {
      if (request[name]) throw Error(Error::kInvalid, concat(command_spelling({name}), why));
    }
  };
  if (paced) refuse({"workload", "batch"}, " does not go with --fleet or --replay");
  if (!paced) refuse({"keep"}, " needs --fleet or --replay");
  if (!paced || replays)
    refuse({"highstate_every", "ping_every"}, " needs --fleet, and no --replay");
  if (!replays) refuse({"from"}, " needs --replay");
}

Measurement of_workloads(const Request& request) {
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

  MapPacker options;
  options["minions"].integer(settings.minions);
  options["writers"].integer(settings.writers);
  options["batch"].integer(settings.batch);
  options["duration"].seconds(settings.duration);
  return {options, [=](const Options& store, const auto& progress, const EachResult& each) mutable {
            settings.progress = progress;
            bench::run(store, settings, workloads, each);
          }};
}

// The options leave out a replay's source, which may say something of the site.
Measurement of_traffic(const Setup& setup, const Request& request, Output& output) {
  bench::Site site = site_of(setup, request);
  site.progress = std::bind_front(&Output::progress, &output);
  const auto source = request.text("replay");
  const std::shared_ptr<bench::Traffic> traffic =
      source ? bench::replayed_traffic(
                   site, {*source, request.text("from"), request.count("minions").has_value()})
             : bench::fleet_traffic(site);

  MapPacker options;
  options["minions"].integer(traffic->minions);
  options["writers"].integer(site.workers);
  if (!source) {
    options["highstate_every"].seconds(site.highstate_every);
    options["ping_every"].seconds(site.ping_every);
  }
  options["keep"].seconds(*site.master.keep);
  options["salt_timeout"].seconds(site.patience);
  if (site.duration) options["duration"].seconds(*site.duration);
  return {options, [=](Options store, const auto& progress, const EachResult& each) mutable {
            site.progress = progress;
            store.mask_secrets = store.mask_secrets && !source;  // A replay is masked already.
            if (const auto result = bench::assess(store, site, *traffic)) each(*result);
          }};
}

std::string bench_row(const BenchRun& run, const Result& result) {
  MapPacker row = row_of(result);
  if (result.forecast) row["answer"].text(answer_of(*result.forecast, result.store));
  row["version"].text(version());
  row["host"].text(run.host);
  row["time"].text(iso_time(run.time));
  row["options"].raw(run.options);
  return row.take();
}

void print_bench_run(const BenchRun& run, Output& output) {
  const BenchTable figures = figures_of(run, true);
  output.table(figures.columns, figures.rows);
  if (const BenchTable changes = changes_of(run); !changes.rows.empty()) {
    output.line("");
    output.table(changes.columns, changes.rows);
  }
  for (const Conclusion& conclusion : conclusions_of(run)) {
    output.line("");
    output.line({{conclusion.text, conclusion.good ? Colour::kGreen : Colour::kRed}});
  }
  output.flush();
  output.note(run.conditions());
}

void warn_of_troubles(const Result& result, Output& output) {
  const std::string where = concat(result.store, ", ", title_of(result), ": ");
  if (result.retries > 0) {
    output.note(concat("jobcache: warning: ", where, with_commas(result.retries),
                       " calls found the store unreachable or too slow, and were made again"));
  }
  if (result.lost > 0) {
    output.note(concat("jobcache: ", where, with_commas(result.lost),
                       " acknowledged returns were lost or came back changed"));
  }
}

void warn_if_unlike(const bench::Baseline& baseline, const BenchRun& run, Output& output) {
  if (changes_of(run).rows.empty()) {
    return output.note("jobcache: warning: the earlier run has no such store and workload");
  }
  const Value old = baseline.first_row();
  std::vector<std::string> others;
  const auto is_of_other_store = [](const Result& result) {
    return result.compared && result.compared->store != result.store;
  };
  if (std::ranges::any_of(run.results, is_of_other_store)) others.emplace_back("store");
  if (old["host"] && old["host"].text() != run.host) others.emplace_back("host");
  for (const auto& [name, value] : Value::trusted(run.options).entries()) {
    const Value before = old["options"][name.text()];
    if (before && before.texts() != value.texts()) others.emplace_back(name.text());
  }
  if (others.empty()) return;
  output.note("jobcache: warning: the earlier run differs in " + join(others, ", "));
}

Error cannot_write_report(const std::string& path) {
  return {Error::kInvalid, plugin::system_failure("write", printable(path)).what()};
}

// A benchmark takes too long to learn only afterwards that its report has no place.
void check_report_path(const std::string& path) {
  const bool is_new = access(path.c_str(), F_OK) != 0;
  std::error_code unless_a_file;
  if (std::filesystem::file_size(path, unless_a_file) > 0 && !unless_a_file) {
    std::string head(1024, '\0');
    std::ifstream(path).read(head.data(), std::ssize(head));
    if (head.find(concat("<title>", kBenchTitle)) == std::string::npos) {
      throw Error(Error::kInvalid,
                  concat("--report would overwrite ", printable(path),
                         ", which is no report of a benchmark; name another file"));
    }
  }
  if (!std::ofstream(path, std::ios::app)) throw cannot_write_report(path);
  if (is_new) unlink(path.c_str());
}

Exit run_bench(const Setup& setup, const Request& request, Output& output) {
  refuse_options_of_other_modes(request);
  std::optional<bench::Baseline> baseline;
  if (const auto path = request.text("compare")) baseline.emplace(*path);
  const auto report = request.text("report");
  if (report) check_report_path(*report);
  std::vector<Options> stores;
  for (const std::string& url : request.texts("stores")) {
    bench::require_empty_store(stores.emplace_back(setup.options_for(url)));
  }
  Measurement measurement = request.flag("fleet") || request.text("replay")
                                ? of_traffic(setup, request, output)
                                : of_workloads(request);
  measurement.options["durability"].text(stores.at(0).power_safe ? "power" : "process");
#ifndef NDEBUG
  output.note("jobcache: warning: this is a debug build, so its figures are far too low");
#endif

  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  BenchRun run{host, system_time(), measurement.options.take()};
  for (const Options& store : stores) {
    const auto progress = [&](std::string_view label, int64_t done, int64_t total) {
      output.progress(concat(store.url.substr(0, store.url.find(':')), ": ", label), done, total);
    };
    measurement.run(store, progress, [&](const Result& measured) {
      Result& result = run.results.emplace_back(measured);
      if (baseline) result.compared = baseline->compare(result);
      if (output.for_people()) return;
      output.row(bench_row(run, result));
      output.flush();
    });
  }
  if (output.for_people()) print_bench_run(run, output);
  if (baseline) warn_if_unlike(*baseline, run, output);
  for (const Result& result : run.results) warn_of_troubles(result, output);
  if (report && !(std::ofstream(*report) << bench_page(run) << std::flush)) {
    throw cannot_write_report(*report);
  }
  return std::ranges::all_of(run.results, &Result::is_sound) ? kFine : kFailure;
}

const Registered<Command> kBenchCommand(
    {"bench",
     "Measure empty stores: how fast they are, or whether they would hold your fleet",
     "jobcache bench file:///var/tmp/bench sqlite:///var/tmp/bench.db --report bench.html\n"
     "jobcache bench postgresql://salt@db.example.com/scratch --fleet --minions 5000 --keep 7d\n"
     "jobcache bench file:///var/tmp/bench --replay /var/cache/salt/master --minions 20000\n"
     "jobcache bench file:///var/tmp/bench --workload mixed --duration 5m --compare old.json",
     {{"stores", Parameter::kTexts, "URL", "A new or empty store", Parameter::kRequired},
      {"workload", Parameter::kTexts, "NAME",
       "ping, highstate, scheduled, reads or mixed (default: all)"},
      {"writers", Parameter::kCount, "N",
       "Processes that write (default: 2; for a fleet, worker_threads)"},
      {"minions", Parameter::kCount, "N", "Minions (default: 1000; for a fleet, its own)"},
      {"batch", Parameter::kCount, "N", "Returns in one write (default: 1, as in a master)"},
      {"duration", Parameter::kDuration, "DURATION",
       "Of each workload (default: 3s), or of the stretch that a fleet plays"},
      {"fleet", Parameter::kFlag, "",
       "Offer a fleet's load at its pace, and say if the store holds"},
      {"highstate_every", Parameter::kDuration, "DURATION",
       "For --fleet; 0 is never (default: 1h)"},
      {"ping_every", Parameter::kDuration, "DURATION", "For --fleet; 0 is never (default: 5m)"},
      {"keep", Parameter::kRetention, "DURATION", "The retention (default: keep_jobs_seconds)"},
      {"replay", Parameter::kText, "SOURCE", "As --fleet, with a history that import can read"},
      {"from", Parameter::kText, "KIND", "pgjsonb: the source is a pgjsonb database"},
      {"compare", Parameter::kText, "FILE", "Show the change from an earlier --out json"},
      {"report", Parameter::kText, "FILE", "Also draw the results as an HTML page"}},
     run_bench});

}  // namespace
}  // namespace jobcache::cli
