// The table's entry for import.
#include "base/log.hpp"
#include "base/text.hpp"
#include "question.hpp"
#include "transfer/import.hpp"

namespace jobcache {
namespace {

std::string packed_counts(const ImportCounts& counts) {
  MapPacker row;
  row["jobs"].integer(counts.jobs);
  row["returns"].integer(counts.returns);
  row["events"].integer(counts.events);
  return row.take();
}

std::string retention_warning(const ImportCounts& overdue, const Options& options) {
  std::vector<std::string> parts;
  if (overdue.jobs > 0) parts.push_back(with_commas(overdue.jobs) + " of the jobs");
  if (overdue.events > 0) parts.push_back(with_commas(overdue.events) + " of the events");
  return concat(join(parts, " and "), " are older than ",
                options.keep ? "the retention in force, so the master will expire them at once"
                             : "Salt's default retention of 24 hours; a master that has it will "
                               "expire them at once",
                ". To keep them, raise keep_jobs_seconds",
                overdue.jobs > 0 && !options.rules.empty() ? " and the keep of their rules" : "",
                overdue.events > 0 && options.keep_events ? " and keep_events" : "",
                ", restart the master and import again");
}

Exit answer_import(Cache& cache, const Request& request, const Reply& reply) {
  const auto from = request.text("from");
  if (from && from != "pgjsonb") {
    throw Error(Error::kInvalid, concat("--from takes pgjsonb, not ", in_quotes(*from),
                                        "; every other source is recognised without it"));
  }
  const Options& options = cache.core().options;
  const auto skipped = [&](const std::string& what) {
    log(options, LogLevel::kError, "skipped " + what);
  };
  const auto progress = [&](const ImportCounts& done) {
    reply.progress(concat("Jobs: ", with_commas(done.jobs), "  Returns and events:"),
                   done.returns + done.events, 0);
  };
  const ImportReport report =
      import_history(options, {*request.text("source"), from.has_value(), skipped, progress});

  MapPacker row;
  row["imported"].raw(packed_counts(report.imported));
  row["already_there"].raw(packed_counts(report.present));
  row["skipped"].integer(report.skipped);
  reply.row(row.take());
  if (report.overdue.total() > 0) {
    log(options, LogLevel::kWarning, retention_warning(report.overdue, options));
  }
  const bool found_any = report.imported.total() + report.present.total() > 0;
  if (report.skipped > 0) return found_any ? Exit::kFailure : Exit::kWrongUse;
  if (!found_any) log(options, LogLevel::kWarning, "the source holds no jobs");
  return Exit::kFine;
}

const Registered<Question> kImportQuestion(
    {.name = "import",
     .summary = "Bring in the history of local_cache, pgjsonb, another store or an export",
     .examples =
         "jobcache import /var/cache/salt/master\n"
         "jobcache import --from pgjsonb postgresql://salt@db/salt\n"
         "jobcache --url postgresql://db/jobs import file:///var/cache/salt/master/jobcache\n"
         "zcat jobs.jsonl.gz | jobcache import -",
     .parameters = {{"source", Parameter::kText, "SOURCE",
                     "A local_cache folder, a URL, a file of JSON Lines, or - for standard input",
                     Parameter::kRequired},
                    {"from", Parameter::kText, "KIND",
                     "pgjsonb: the URL is that of a pgjsonb database"}},
     .answer = answer_import,
     .command = "import",
     .one_row = true,
     .writes = true});

}  // namespace
}  // namespace jobcache
