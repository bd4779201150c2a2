#include <algorithm>
#include <jobcache/setup.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "config/check.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

DoctorReport whole_checkup(const Setup& setup) {
  DoctorReport report;
  std::optional<Options> options;
  std::string config;
  try {
    options = setup.unchecked_options();
    if (setup.is_master_config()) config = from_json(setup.config());
  } catch (const Error&) {
    options.reset();  // check_config says why.
  }
  if (options) report = examine_master(std::move(*options), config);

  std::vector<Diagnosis> first;
  const ConfigFindings found = check_config(setup);
  for (const std::string& problem : found.problems) {
    if (std::ranges::count(report.findings, problem, &Diagnosis::message) > 0) continue;
    first.push_back({"config", Diagnosis::kProblem, problem});
  }
  for (const auto& warning : found.warnings)
    first.push_back({"config", Diagnosis::kWarning, warning});
  if (first.empty()) {
    first.push_back({"config", Diagnosis::kOk,
                     setup.is_master_config()
                         ? "Salt will use jobcache as its job cache"
                         : "only a URL is given; -c checks a master's as well"});
  }
  report.findings.insert(report.findings.begin(), first.begin(), first.end());
  return report;
}

Exit run_doctor(const Setup& setup, const Request& /*request*/, Output& output) {
  std::vector<std::vector<Cell>> rows;
  const Exit exit = tell_findings(
      whole_checkup(setup), {[&](std::string_view bytes) {
        if (!output.for_people()) return output.row(bytes);
        const Value row = Value::trusted(bytes);
        const std::string status = text_of(row["status"]);
        const Colour colour = status == "ok"        ? Colour::kGreen
                              : status == "warning" ? Colour::kYellow
                                                    : Colour::kRed;
        rows.push_back({{status, colour}, {text_of(row["check"])}, {text_of(row["message"])}});
      }});
  output.table({{}, {}, {}}, rows);
  return exit;
}

const Registered<Command> kDoctorCommand(
    {"doctor",
     "Check a master's whole set-up, and say how to mend each finding",
     "sudo jobcache doctor\n"
     "jobcache doctor --url redis://cache.example.com --out json",
     {},
     run_doctor});

}  // namespace
}  // namespace jobcache::cli
