#include "base/json.hpp"
#include "print/jobs.hpp"
#include "print/prometheus.hpp"

namespace jobcache::cli {
namespace {

std::string bytes_of(Value field) { return size_text(field.integer_or(0)); }

void print_totals(Value stats, Output& output) {
  const int64_t max_size = stats["max_size"].integer_or(0);
  const auto line = [&output](std::string label, std::string value) {
    label.resize(12, ' ');
    output.line({{std::move(label), Colour::kBold}, {std::move(value)}});
  };
  const Time oldest = time_of(stats["oldest"]);
  line("Jobs", count_of(stats["jobs"]) +
                   (oldest > 0 ? ", the oldest from " + age_text(oldest) + " ago" : ""));
  line("Returns", count_of(stats["returns"]));
  line("Events", count_of(stats["events"]));
  line("Conflicts", count_of(stats["conflicts"]));
  line("Payloads", bytes_of(stats["payload_bytes"]) + " before compression");
  line("Stored", bytes_of(stats["stored_bytes"]) + " after it, with summaries");
  line("Size", concat(bytes_of(stats["size"]), " as max_size counts it",
                      max_size > 0 ? ", of " + size_text(max_size) : ""));
  if (stats["backend_bytes"].integer()) line("Backend", bytes_of(stats["backend_bytes"]));
}

void print_functions(Value stats, Output& output) {
  std::vector<std::vector<Cell>> rows;
  for (const Value each : stats["functions"].items()) {
    rows.push_back({{each["function"].text().empty() ? "(unknown)" : text_of(each["function"])},
                    {count_of(each["jobs"])},
                    {count_of(each["returns"])},
                    {bytes_of(each["size"])}});
  }
  if (rows.empty()) return;
  output.line("");
  output.table({{"FUNCTION", Column::kElastic},
                {"JOBS", Column::kNumber},
                {"RETURNS", Column::kNumber},
                {"SIZE", Column::kNumber}},
               rows);
}

void print_spools(Value stats, Output& output) {
  std::vector<std::vector<Cell>> rows;
  for (const Value each : stats["spools"].items()) {
    const auto age = each["age"].integer();
    rows.push_back(
        {{text_of(each["store"]) + (is_true(each["mirror"]) ? " (mirror)" : "")},
         {count_of(each["facts"]), each["facts"].integer() > 0 ? Colour::kYellow : Colour::kNone},
         {bytes_of(each["bytes"])},
         {age ? duration_text(*age * kSecond) : "-"},
         {count_of(each["rejected"]),
          each["rejected"].integer() > 0 ? Colour::kRed : Colour::kNone},
         {is_true(each["shipper"]) ? "running" : "none"}});
  }
  if (rows.empty()) return;
  if (!is_true(stats["partial"])) output.line("");
  output.table({{"SPOOL FOR", Column::kElastic},
                {"WAITING", Column::kNumber},
                {"BYTES", Column::kNumber},
                {"AGE", Column::kNumber},
                {"REJECTED", Column::kNumber},
                {"SHIPPER"}},
               rows);
  for (const Value each : stats["spools"].items()) {
    if (each["outage"].is_text())
      output.line(
          {{concat(text_of(each["store"]), " is down: ", text_of(each["outage"])), Colour::kRed}});
    if (each["outcomes_only"].integer_or(0) == 0) continue;
    output.line({{concat("The spool for ", text_of(each["store"]), " came near its cap of ",
                         bytes_of(each["cap"]), ": ", count_of(each["outcomes_only"]),
                         " returns kept only their outcome."),
                  Colour::kRed}});
  }
}

void print_policies(Value stats, Output& output) {
  if (!is_true(stats["policies_differ"])) return;
  output.line("");
  output.line(
      {{"Warning: these masters share the store but not a retention policy, so the "
        "strictest one wins.",
        Colour::kYellow}});
  for (const auto& [master, policy] : stats["policies"].entries()) {
    output.line(concat("  ", master.text(), ": ", to_json(policy)));
  }
}

Exit print_stats(const Call& call) {
  return call.each_row([&](Value stats) {
    if (!is_true(stats["partial"])) print_totals(stats, call.output);
    print_functions(stats, call.output);
    print_spools(stats, call.output);
    print_policies(stats, call.output);
  });
}

void add_store_gauges(Value stats, Gauges& gauges) {
  const auto add = [&](std::string_view field, std::string_view help, std::string_view unit = "") {
    if (const auto value = stats[field].integer()) gauges.add(concat(field, unit), help, *value);
  };
  add("jobs", "Jobs in the store.");
  add("returns", "Returns in the store.");
  add("events", "Events in the store.");
  add("conflicts", "Differing repeats of a return, and reused jids.");
  add("payload_bytes", "Payloads before compression.");
  add("stored_bytes", "Payloads after compression, with summaries.");
  add("size", "The size that max_size caps.", "_bytes");
  add("max_size", "The configured max_size.", "_bytes");
  add("follower_lag", "How long the oldest write has waited for the follower.", "_seconds");
  add("backend_bytes", "The room that the backend takes.");
  if (const Time oldest = time_of(stats["oldest"])) {
    gauges.add("oldest_job_timestamp_seconds", "When the oldest job started.", oldest / kSecond);
  }
  gauges.add("policies_differ", "1 if the masters of this store differ in retention.",
             is_true(stats["policies_differ"]));
  for (const Value each : stats["functions"].items()) {
    gauges.add("function_size_bytes", "The size of the functions that take most room.",
               each["size"].integer_or(0), "function", each["function"].text());
  }
}

void add_spool_gauges(Value stats, Gauges& gauges) {
  const auto add = [&](std::string_view field, std::string_view help, std::string_view unit = "") {
    for (const Value spool : stats["spools"].items()) {
      const int64_t value = spool[field].integer_or(is_true(spool[field]) ? 1 : 0);
      gauges.add(concat("spool_", field, unit), help, value, "store", spool["store"].text());
    }
  };
  add("facts", "Writes that wait in the spool.");
  add("bytes", "Their size.");
  add("cap", "The size at which the spool refuses writes.", "_bytes");
  add("outcomes_only", "Returns that came near the cap, and kept only their outcome.");
  add("age", "The age of the oldest write that waits.", "_seconds");
  add("rejected", "Writes that the store refused, now set aside.");
  add("shipper", "1 while an engine or `drain --follow` ships the spool.");
  for (const Value spool : stats["spools"].items()) {
    if (!spool["age"].integer()) continue;
    gauges.add("spool_oldest_timestamp_seconds", "When the oldest write that waits came.",
               system_time() / kSecond - spool["age"].integer_or(0), "store",
               spool["store"].text());
  }
}

Exit print_stats_gauges(const Call& call) {
  Gauges gauges(call.output);
  gauges.add_time_of_writing("stats");
  const auto add_up = [&](bool up) { gauges.add("up", "1 if the store answered.", up); };
  try {
    return call.each_row([&](Value stats) {
      add_up(!is_true(stats["partial"]));
      if (!is_true(stats["partial"])) add_store_gauges(stats, gauges);
      add_spool_gauges(stats, gauges);
    });
  } catch (const Error&) {
    add_up(false);
    throw;
  }
}

const Registered<Printer> kStatsTable({{"stats"}, "table", print_stats});
const Registered<Printer> kStatsGauges({{"stats"}, "prometheus", print_stats_gauges});

}  // namespace
}  // namespace jobcache::cli
