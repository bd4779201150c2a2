#include "printer.hpp"

namespace jobcache::cli {
namespace {

Exit print_import(const Call& call) {
  return call.each_row([&](Value report) {
    const auto cells = [](std::string title, Value counts) -> std::vector<Cell> {
      return {{std::move(title)},
              {count_of(counts["jobs"])},
              {count_of(counts["returns"])},
              {count_of(counts["events"])}};
    };
    call.output.table(
        {{""},
         {"JOBS", Column::kNumber},
         {"RETURNS", Column::kNumber},
         {"EVENTS", Column::kNumber}},
        {cells("Imported", report["imported"]), cells("Already there", report["already_there"])});
    call.output.line({{"Skipped: " + count_of(report["skipped"]),
                       report["skipped"].integer() > 0 ? Colour::kYellow : Colour::kNone}});
  });
}

Exit print_export(const Call& call) {
  if (call.output.format() == "yaml") {
    throw Error(Error::kInvalid, "export writes JSON Lines only; leave out --out");
  }
  return call.each_row([&](Value line) {
    call.output.verbatim(line.text());
    call.output.verbatim("\n");
  });
}

Exit print_verification(const Call& call) {
  return call.each_row([&output = call.output](Value report) {
    const std::vector<std::string> problems = report["problems"].texts();
    for (const auto& line : report["repairs"].texts())
      output.line({{"repaired: ", Colour::kYellow}, {line}});
    for (const auto& line : problems) output.line({{"problem: ", Colour::kRed}, {line}});
    output.line({{concat("Jobs: ", count_of(report["jobs"]),
                         "  Records: ", count_of(report["records"]), "  ")},
                 {"Problems: " + with_commas(std::ssize(problems)),
                  problems.empty() ? Colour::kGreen : Colour::kRed}});
  });
}

const Registered<Printer> kImportTable({{"import"}, "table", print_import});
const Registered<Printer> kExportTable({{"export"}, "table", print_export});
const Registered<Printer> kExportJson({{"export"}, "json", print_export});
const Registered<Printer> kExportYaml({{"export"}, "yaml", print_export});
const Registered<Printer> kVerifyTable({{"verify"}, "table", print_verification});

}  // namespace
}  // namespace jobcache::cli
