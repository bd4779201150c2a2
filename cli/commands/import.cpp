#include "transfer/import.hpp"

#include "base/packer.hpp"
#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

std::string tally_row(const ImportCounts& counts) {
  MapPacker row;
  row["jobs"].integer(counts.jobs);
  row["returns"].integer(counts.returns);
  row["events"].integer(counts.events);
  return row.take();
}

std::vector<Cell> tally_cells(std::string title, const ImportCounts& counts) {
  return {{std::move(title)},
          {with_commas(counts.jobs)},
          {with_commas(counts.returns)},
          {with_commas(counts.events)}};
}

std::string retention_warning(const ImportCounts& overdue, const Options& options) {
  std::vector<std::string> parts;
  if (overdue.jobs > 0) parts.push_back(with_commas(overdue.jobs) + " of the jobs");
  if (overdue.events > 0) parts.push_back(with_commas(overdue.events) + " of the events");
  return concat("jobcache: warning: ", join(parts, " and "), " are older than ",
                options.keep ? "the retention in force, so the master will expire them at once"
                             : "Salt's default retention of 24 hours; a master that has it will "
                               "expire them at once",
                ". To keep them, raise keep_jobs_seconds",
                overdue.jobs > 0 && !options.rules.empty() ? " and the keep of their rules" : "",
                overdue.events > 0 && options.keep_events ? " and keep_events" : "",
                ", restart the master and import again");
}

Exit run_import(const Setup& setup, const Arguments& arguments, Output& output) {
  const auto from = arguments.text("--from");
  if (from && from != "pgjsonb") {
    throw Error(Error::kInvalid, concat("--from takes pgjsonb, not ", in_quotes(*from),
                                        "; every other source is recognised without it"));
  }
  const Options options = setup.options();
  const ImportReport report = import_history(
      options,
      {.source = arguments.text("SOURCE").value_or(""),
       .pgjsonb = from.has_value(),
       .skipped = [&](const std::string& what) { output.note("jobcache: skipped " + what); },
       .progress =
           [&](const ImportCounts& done) {
             output.progress(concat("Jobs: ", with_commas(done.jobs), "  Returns and events:"),
                             done.returns + done.events, 0);
           }});

  output.progress_done();
  if (output.for_people()) {
    output.table(
        {{""},
         {"JOBS", Column::kNumber},
         {"RETURNS", Column::kNumber},
         {"EVENTS", Column::kNumber}},
        {tally_cells("Imported", report.imported), tally_cells("Already there", report.present)});
    output.line({{"Skipped: " + with_commas(report.skipped),
                  report.skipped > 0 ? Colour::kYellow : Colour::kNone}});
  } else {
    MapPacker row;
    row["imported"].raw(tally_row(report.imported));
    row["already_there"].raw(tally_row(report.present));
    row["skipped"].integer(report.skipped);
    output.row(row.take());
  }
  if (report.overdue.total() > 0) {
    output.note(retention_warning(report.overdue, options));
  }
  const bool found_any = report.imported.total() + report.present.total() > 0;
  if (!found_any && report.skipped == 0) output.note("jobcache: warning: the source holds no jobs");
  if (report.skipped == 0) return kFine;
  return found_any ? kFailure : kWrongUse;
}

}  // namespace

Command import_command() {
  return {"import",
          "Bring in the history of local_cache, pgjsonb, another store or an export",
          "jobcache import /var/cache/salt/master\n"
          "jobcache import --from pgjsonb postgresql://salt@db/salt\n"
          "jobcache --url postgresql://db/jobs import file:///var/cache/salt/master/jobcache\n"
          "zcat jobs.jsonl.gz | jobcache import -",
          {{.name = "SOURCE",
            .help = "A local_cache folder, a URL, a file of JSON Lines, or - for standard input",
            .required = true},
           {"--from", "KIND", "pgjsonb: the URL is that of a pgjsonb database"}},
          run_import};
}

}  // namespace jobcache::cli
