// `jobcache report`. It is a question, so that a server can be asked for it too.
#include "base/text.hpp"
#include "console/page.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

console::Page fleet_report(const console::Source& source, const Request& request) {
  const std::vector<std::string> ignored = request.texts("ignore");
  const auto counts = [&](const Minion& minion) { return !any_glob_matches(ignored, minion.name); };
  FleetView fleet = part_of(*fleet_view(source.cache), counts);
  if (const auto patience = request.duration("silent_after"))
    fleet = with_silent_after(source.cache, fleet, *patience);
  return fleet_page(source, fleet);
}

Exit answer_report(Cache& cache, const Request& request, const Reply& reply) {
  const std::optional<std::string> jid = request.text("jid");
  if (!jid && request.flag("run")) throw Error(Error::kInvalid, "--run needs a JID");
  if (jid && request["silent_after"]) {
    throw Error(Error::kInvalid, "--silent-after is for the fleet's report; give no JID");
  }
  const console::Source source{.cache = cache, .saved = true, .diffs = request.flag("diffs")};
  const console::Page page = jid ? job_page(source, {.jids = {*jid},
                                                     .ignore = request.texts("ignore"),
                                                     .run = request.flag("run")})
                                 : fleet_report(source, request);
  for (const std::string& note : page.notes) reply.note(note);
  MapPacker row;
  row["html"].text(console::saved(drawn(source, page)));
  reply.row(row.take());
  return page.exit;
}

const Registered<Question> kReport(
    {.name = "report",
     .summary = "Print the console's page of a job or of the fleet, as one HTML file",
     .examples = "jobcache report > fleet.html\n"
                 "jobcache report deploy-42 --run --ignore 'lab*' > deploy.html",
     .parameters = {{"jid", Parameter::kText, "JID", "The job (default: the whole fleet)",
                     Parameter::kPositional},
                    {"run", Parameter::kFlag, "",
                     "Judge the whole orchestration or batch that the job is part of"},
                    {"ignore", Parameter::kNames, "GLOB,...", "Minions that do not count"},
                    {"diffs", Parameter::kFlag, "",
                     "Show what states changed, which may hold secrets"},
                    {"silent_after", Parameter::kDuration, "DURATION",
                     "A minion that has not answered for so long is silent too"}},
     .answer = answer_report,
     .command = "report",
     .one_row = true});

Exit print_report(const Call& call) {
  return call.each_row([&](Value row) { call.output.verbatim(row["html"].text()); });
}

const Registered<Printer> kReportPage({{"report"}, "html", print_report, true});

}  // namespace
}  // namespace jobcache::cli
