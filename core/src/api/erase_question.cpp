#include <jobcache/erase.hpp>

#include "base/packer.hpp"
#include "question.hpp"

namespace jobcache {
namespace {

Exit answer_erase(Cache& cache, const Request& request, const Reply& reply) {
  const ErasureReport report = erase_jobs(cache, request.texts("jids"), request.flag("dry_run"));
  MapPacker row;
  row["jobs"].texts(report.jobs);
  row["related"].texts(report.related);
  row["unknown"].texts(report.unknown);
  row["events"].integer(report.events);
  row["spooled"].integer(report.spooled);
  row["mirrors"].texts(report.mirrors);
  row["unreached"].texts(report.unreached);
  reply.row(row.take());
  if (report.partial) return Exit::kUnreachable;
  return report.unknown.empty() ? Exit::kFine : Exit::kUnknownJid;
}

const Registered<Question> kEraseQuestion(
    {.name = "erase",
     .summary = "Erase jobs from the store, the spool and the mirrors, as when one holds a secret",
     .examples = "jobcache erase 20261225084420151201 --dry-run\n"
                 "jobcache erase 20261225084420151201 20261225084421849032",
     .parameters = {{"jids", Parameter::kTexts, "JID", "The jobs", Parameter::kRequired},
                    {"dry_run", Parameter::kFlag, "", "Tell what would go, and change nothing"}},
     .answer = answer_erase,
     .command = "erase",
     .one_row = true,
     .writes = true});

}  // namespace
}  // namespace jobcache
