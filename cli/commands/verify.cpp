#include "health/verify.hpp"

#include "base/packer.hpp"
#include "base/text.hpp"
#include "command.hpp"

namespace jobcache::cli {
namespace {

Exit run_verify(const Setup& setup, const Arguments& arguments, Output& output) {
  const VerifyReport report =
      verify_store(setup.options(), arguments.has("--repair"),
                   [&](int64_t records) { output.progress("Records checked", records, 0); });
  const bool ok = report.problems.empty();
  if (output.for_people()) {
    for (const auto& line : report.repairs) output.line({{"repaired: ", Colour::kYellow}, {line}});
    for (const auto& line : report.problems) output.line({{"problem: ", Colour::kRed}, {line}});
    output.line({{concat("Jobs: ", with_commas(report.jobs),
                         "  Records: ", with_commas(report.records), "  ")},
                 {"Problems: " + with_commas(std::ssize(report.problems)),
                  ok ? Colour::kGreen : Colour::kRed}});
  } else {
    MapPacker row;
    row["ok"].boolean(ok);
    row["jobs"].integer(report.jobs);
    row["records"].integer(report.records);
    row["problems"].texts(report.problems);
    row["repairs"].texts(report.repairs);
    output.row(row.take());
  }
  return ok ? kFine : kFailure;
}

}  // namespace

Command verify_command() {
  return {"verify",
          "Check every checksum, and that indexes and data agree",
          "jobcache verify\n"
          "jobcache verify --repair",
          {{"--repair", "", "Rebuild what can be derived and set damaged bytes aside"}},
          run_verify};
}

}  // namespace jobcache::cli
