#include <jobcache/upkeep.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "print/jobs.hpp"
#include "upkeep/rows.hpp"

namespace jobcache::cli {
namespace {

void print_totals(const Stats& stats, int64_t max_size, Output& output) {
  const auto line = [&output](std::string label, std::string value) {
    label.resize(12, ' ');
    output.line({{std::move(label), Colour::kBold}, {std::move(value)}});
  };
  line("Jobs", concat(with_commas(stats.jobs),
                      stats.oldest ? ", the oldest from " + age_text(*stats.oldest) + " ago" : ""));
  line("Returns", with_commas(stats.returns));
  line("Events", with_commas(stats.events));
  line("Conflicts", with_commas(stats.conflicts));
  line("Payloads", concat(size_text(stats.payload_bytes), " before compression"));
  line("Stored", concat(size_text(stats.stored_bytes), " after it, with summaries"));
  line("Size", concat(size_text(stats.size), " as max_size counts it",
                      max_size > 0 ? ", of " + size_text(max_size) : ""));
  if (stats.backend_bytes) line("Backend", size_text(*stats.backend_bytes));
}

void print_functions(const Stats& stats, Output& output) {
  if (stats.functions.empty()) return;
  std::vector<std::vector<Cell>> rows;
  for (const FunctionStats& each : stats.functions) {
    rows.push_back({{each.function.empty() ? "(unknown)" : each.function},
                    {with_commas(each.jobs)},
                    {with_commas(each.returns)},
                    {size_text(each.size)}});
  }
  output.line("");
  output.table({{"FUNCTION", Column::kElastic},
                {"JOBS", Column::kNumber},
                {"RETURNS", Column::kNumber},
                {"SIZE", Column::kNumber}},
               rows);
}

void print_spools(const Stats& stats, Output& output) {
  if (stats.spools.empty()) return;
  std::vector<std::vector<Cell>> rows;
  for (const SpoolStats& each : stats.spools) {
    rows.push_back(
        {{each.store + (each.mirror ? " (mirror)" : "")},
         {with_commas(each.facts), each.facts > 0 ? Colour::kYellow : Colour::kNone},
         {size_text(each.bytes)},
         {each.age ? duration_text(*each.age) : "-"},
         {with_commas(each.rejected), each.rejected > 0 ? Colour::kRed : Colour::kNone}});
  }
  if (!stats.partial) output.line("");
  output.table({{"SPOOL FOR", Column::kElastic},
                {"WAITING", Column::kNumber},
                {"BYTES", Column::kNumber},
                {"AGE", Column::kNumber},
                {"REJECTED", Column::kNumber}},
               rows);
}

void print_policies(const Stats& stats, Output& output) {
  if (!stats.policies_differ) return;
  output.line("");
  output.line(
      {{"Warning: these masters share the store but not a retention policy, so the "
        "strictest one wins.",
        Colour::kYellow}});
  for (const MasterPolicy& each : stats.policies) {
    output.line(concat("  ", each.master, ": ", each.policy));
  }
}

// Prometheus' text format.
class Gauges {
 public:
  explicit Gauges(Output& output) : output_(output) {}

  void single(std::string_view name, std::string_view help, int64_t value) {
    heading(name, help);
    output_.verbatim(concat("jobcache_", name, " ", value, "\n"));
  }

  template <class Item>
  void labelled(std::string_view name, std::string_view help, const std::vector<Item>& items,
                std::string_view label, std::string Item::*text, int64_t (*value)(const Item&)) {
    if (!items.empty()) heading(name, help);
    for (const Item& item : items) {
      output_.verbatim(concat("jobcache_", name, "{", label, "=\"", escaped(item.*text), "\"} ",
                              value(item), "\n"));
    }
  }

 private:
  void heading(std::string_view name, std::string_view help) {
    output_.verbatim(
        concat("# HELP jobcache_", name, " ", help, "\n# TYPE jobcache_", name, " gauge\n"));
  }

  static std::string backslashed(std::string_view text, std::string_view special) {
    std::string out;
    for (const char c : text) {
      if (special.find(c) != std::string_view::npos) out += '\\';
      out += c;
    }
    return out;
  }

  // Distinct texts stay distinct: one repeated series makes the collector drop the file.
  static std::string escaped(std::string_view text) {
    return backslashed(printable(backslashed(text, "\\")), "\\\"");
  }

  Output& output_;
};

void print_store_gauges(const Stats& stats, int64_t max_size, Gauges& gauges) {
  gauges.single("jobs", "Jobs in the store.", stats.jobs);
  gauges.single("returns", "Returns in the store.", stats.returns);
  gauges.single("events", "Events in the store.", stats.events);
  gauges.single("conflicts", "Differing repeats of a return, and reused jids.", stats.conflicts);
  gauges.single("payload_bytes", "Payloads before compression.", stats.payload_bytes);
  gauges.single("stored_bytes", "Payloads after compression, with summaries.", stats.stored_bytes);
  gauges.single("size_bytes", "The size that max_size caps.", stats.size);
  if (max_size > 0) gauges.single("max_size_bytes", "The configured max_size.", max_size);
  if (stats.backend_bytes) {
    gauges.single("backend_bytes", "The room that the backend takes.", *stats.backend_bytes);
  }
  if (stats.oldest) {
    gauges.single("oldest_job_timestamp_seconds", "When the oldest job started.",
                  *stats.oldest / kSecond);
  }
  gauges.single("policies_differ", "1 if the masters of this store differ in retention.",
                stats.policies_differ);
  gauges.labelled(
      "function_size_bytes", "The size of the functions that take most room.", stats.functions,
      "function", &FunctionStats::function, +[](const FunctionStats& each) { return each.size; });
}

void print_gauges(const Stats& stats, int64_t max_size, Output& output) {
  Gauges gauges(output);
  gauges.single("up", "1 if the store answered.", !stats.partial);
  if (!stats.partial) print_store_gauges(stats, max_size, gauges);
  const auto spools = [&](std::string_view name, std::string_view help,
                          int64_t (*value)(const SpoolStats&)) {
    gauges.labelled(name, help, stats.spools, "store", &SpoolStats::store, value);
  };
  spools("spool_facts", "Writes that wait in the spool.",
         [](const SpoolStats& each) { return each.facts; });
  spools("spool_bytes", "Their size.", [](const SpoolStats& each) { return each.bytes; });
  spools("spool_age_seconds", "The age of the oldest write that waits.",
         [](const SpoolStats& each) { return each.age.value_or(0) / kSecond; });
  spools("spool_rejected", "Writes that the store refused, now set aside.",
         [](const SpoolStats& each) { return each.rejected; });
}

Exit run_stats(const Setup& setup, const Arguments& /*arguments*/, Output& output) {
  const Options options = setup.options();
  Cache cache(options);
  Stats answer;
  try {
    answer = stats(cache);
  } catch (const Error&) {
    if (output.format() == Format::kPrometheus) print_gauges({.partial = true}, 0, output);
    output.flush();
    throw;
  }
  if (output.format() == Format::kPrometheus) {
    print_gauges(answer, options.max_size, output);
  } else if (!output.for_people()) {
    output.row(row_of(answer));
  } else {
    if (!answer.partial) print_totals(answer, options.max_size, output);
    print_functions(answer, output);
    print_spools(answer, output);
    print_policies(answer, output);
  }
  return answer.partial ? kUnreachable : kFine;
}

}  // namespace

Command stats_command() {
  return {.name = "stats",
          .summary = "Show what the store holds, what takes the room, and what waits in the spool",
          .examples =
              "jobcache stats\n"
              "jobcache stats --out prometheus > jobcache.tmp; mv jobcache.tmp jobcache.prom",
          .run = run_stats,
          .offers_prometheus = true};
}

}  // namespace jobcache::cli
