#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

Exit print_diff(const Call& call) {
  constexpr int kIndent = 4;
  bool any = false;
  const Exit exit = call.each_row([&](Value row) {
    any = true;
    const auto result = [&](std::string_view side) {
      const std::string text = text_of(row[side]["result"]);
      if (!text.empty()) return Cell{text, colour_of(text)};
      return Cell{row["difference"].text() == "not run" ? "not run" : "absent", Colour::kDim};
    };
    call.output.line({{text_of(row["id"]), Colour::kBold},
                      {concat("  ", row["function"].text(), " ", row["name"].text(), "  ")},
                      result("before"),
                      {" -> "},
                      result("after")});
    const Value after = row["after"];
    if (!after["result"] || after["result"].text() == "ok") return;
    call.output.nested(after["comment"], kIndent);
    if (after["changes"].size() > 0) call.output.nested(after["changes"], kIndent);
  });
  if (!any && exit == Exit::kFine) call.output.note("No states differ.");
  return exit;
}

const Registered<Printer> kDiffTable({{"diff"}, "table", print_diff});

}  // namespace
}  // namespace jobcache::cli
