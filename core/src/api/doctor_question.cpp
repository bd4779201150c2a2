#include <jobcache/setup.hpp>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "question.hpp"

namespace jobcache {
namespace {

Exit answer_doctor(Cache& cache, const Request& request, const Reply& reply) {
  const auto config = request.text("config");
  return tell_findings(examine_master(cache.core().options, config ? from_json(*config) : ""),
                       reply);
}

const Registered<Question> kDoctorQuestion(
    {.name = "doctor",
     .summary = "Check the whole set-up, and say how to mend each finding",
     .parameters = {{"config", Parameter::kText, "JSON",
                     "The master's options, to check those too"}},
     .answer = answer_doctor,
     .writes = true});  // A note, which it erases again.

}  // namespace

Exit tell_findings(const DoctorReport& report, const Reply& reply) {
  constexpr std::string_view kStatuses[] = {"ok", "warning", "problem"};
  Exit exit = Exit::kFine;
  for (const Diagnosis& finding : report.findings) {
    MapPacker row;
    row["check"].string(finding.check);
    row["status"].string(kStatuses[finding.status]);
    row["message"].text(finding.message);
    reply.row(row.take());
    if (finding.status == Diagnosis::kProblem) exit = Exit::kFailure;
  }
  return report.unreachable ? Exit::kUnreachable : exit;
}

}  // namespace jobcache
