#include <algorithm>
#include <jobcache/setup.hpp>

#include "base/text.hpp"
#include "config/check.hpp"
#include "printer.hpp"

namespace jobcache::cli {
namespace {

DoctorReport whole_checkup(const Setup& setup) {
  const ConfigCheck files = check_files(setup);
  DoctorReport report = files.options ? examine_master(*files.options, files.config)
                                      : DoctorReport{check_settings({}, files.config)};
  auto& findings = report.findings;
  findings.insert(findings.begin(), files.findings.begin(), files.findings.end());
  const auto is_of_config = [](const Diagnosis& finding) { return finding.check == "config"; };
  if (std::ranges::count_if(findings, is_of_config) > 1) {
    std::erase_if(findings, [&](const Diagnosis& each) {
      return is_of_config(each) && each.status == Diagnosis::kOk;
    });
  }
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
