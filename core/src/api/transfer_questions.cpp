// The table's entries for import, export and verify.
#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "fleet/follower.hpp"
#include "question.hpp"
#include "questions/filter.hpp"
#include "repair/verify.hpp"
#include "transfer/export.hpp"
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
  if (from && from != "pgjsonb" && from != "postgres" && from != "postgres_local_cache") {
    throw Error(Error::kInvalid,
                concat("--from takes pgjsonb, postgres or postgres_local_cache, not ",
                       in_quotes(*from), "; every other source is recognised without it"));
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
     .summary = "Bring in the history of Salt's own job caches, another store or an export",
     .examples =
         "jobcache import /var/cache/salt/master\n"
         "jobcache import --from pgjsonb postgresql://salt@db/salt\n"
         "jobcache --url postgresql://db/jobs import file:///var/cache/salt/master/jobcache\n"
         "zcat jobs.jsonl.gz | jobcache import -",
     .parameters =
         {{"source", Parameter::kText, "SOURCE",
           "A master's cachedir, a URL, a file of JSON Lines, or - for standard input",
           Parameter::kRequired},
          {"from", Parameter::kText, "KIND",
           "The returner whose tables the URL has: pgjsonb, postgres or postgres_local_cache"}},
     .answer = answer_import,
     .command = "import",
     .one_row = true,
     .writes = true});

Exit answer_export(Cache& cache, const Request& request, const Reply& reply) {
  Exit exit = Exit::kFine;
  const auto skipped = [&](const std::string& what) {
    exit = Exit::kFailure;
    log(cache.core().options, LogLevel::kError, "skipped " + what);
  };
  const auto each = [&](std::string_view line) { reply.row(Packer().string(line).bytes()); };
  export_history(cache.core(), filter_from(request), each, skipped);
  return exit;
}

std::vector<Parameter> export_parameters() {
  std::vector<Parameter> parameters = filter_parameters();
  std::ranges::find(parameters, "all", &Parameter::name)->help =
      "Implied: an export includes Salt's probes";
  return parameters;
}

const Registered<Question> kExportQuestion(
    {.name = "export",
     .summary = "Write jobs and events as JSON Lines, which import reads back without loss",
     .examples = "jobcache export | zstd > jobs.jsonl.zst\n"
                 "jobcache export --failed --since 1d | jq 'select(.succeeded == false) | .minion'",
     .parameters = export_parameters(),
     .answer = answer_export,
     .command = "export"});

Exit answer_verify(Cache& cache, const Request& request, const Reply& reply) {
  VerifyReport report;
  const auto verify = [&] {
    report = verify_store(cache.core(), request.flag("repair"),
                          [&](int64_t records) { reply.progress("Records checked", records, 0); });
    return report.problems.empty() && !report.repairs.empty();
  };
  request.flag("repair") ? around_repair(cache.core(), verify) : void(verify());
  MapPacker row;
  row["ok"].boolean(report.problems.empty());
  row["jobs"].integer(report.jobs);
  row["records"].integer(report.records);
  row["problems"].texts(report.problems);
  row["repairs"].texts(report.repairs);
  reply.row(row.take());
  return report.problems.empty() ? Exit::kFine : Exit::kFailure;
}

const Registered<Question> kVerifyQuestion(
    {.name = "verify",
     .summary = "Check every checksum, and that indexes and data agree",
     .examples = "jobcache verify\n"
                 "jobcache verify --repair",
     .parameters = {{"repair", Parameter::kFlag, "",
                     "Rebuild what can be derived and set damaged bytes aside"}},
     .answer = answer_verify,
     .command = "verify",
     .one_row = true,
     .writes = true});

}  // namespace
}  // namespace jobcache
