#include "health/doctor.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "config/check.hpp"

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
  if (options) report = examine_master(std::move(*options), Value::trusted(config));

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

Exit run_doctor(const Setup& setup, const Arguments& /*arguments*/, Output& output) {
  const Cell statuses[] = {
      {"ok", Colour::kGreen}, {"warning", Colour::kYellow}, {"problem", Colour::kRed}};
  const DoctorReport report = whole_checkup(setup);
  std::vector<std::vector<Cell>> rows;
  for (const Diagnosis& finding : report.findings) {
    const Cell& status = statuses[finding.status];
    if (output.for_people()) {
      rows.push_back({status, {finding.check}, {finding.message}});
      continue;
    }
    MapPacker row;
    row["check"].string(finding.check);
    row["status"].string(status.text);
    row["message"].text(finding.message);
    output.row(row.take());
  }
  if (output.for_people()) output.table({{}, {}, {}}, rows);
  if (report.unreachable) return kUnreachable;
  const auto problems =
      std::ranges::count(report.findings, Diagnosis::kProblem, &Diagnosis::status);
  return problems > 0 ? kFailure : kFine;
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "Check a master's whole set-up, and say how to mend each finding",
          "sudo jobcache doctor\n"
          "jobcache doctor --url redis://cache.example.com --out json",
          {},
          run_doctor};
}

}  // namespace jobcache::cli
