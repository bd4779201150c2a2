#include "printer.hpp"

namespace jobcache::cli {
namespace {

Exit print_erasure(const Call& call) {
  const bool dry_run = call.request.flag("dry_run");
  return call.each_row([&](Value row) {
    const auto list = [&](std::string_view title, std::string_view key) {
      if (row[key].size() > 0) call.output.line(std::string(title));
      for (const std::string& item : row[key].texts()) call.output.line("  " + item);
    };
    call.output.line(concat(dry_run ? "Would erase " : "Erased ",
                            counted(std::ssize(row["jobs"].texts()), "job"), ", ",
                            counted(row["events"].integer_or(0), "event"), " and ",
                            counted(row["spooled"].integer_or(0), "spooled record"), "."));
    list("Also these jobs, which repeat their text:", "related");
    list("Also in these mirrors:", "mirrors");
    list("Not in the store:", "unknown");
    list("Not reached, so change any secret that they held:", "unreached");
  });
}

const Registered<Printer> kEraseTable({{"erase"}, "table", print_erasure});

}  // namespace
}  // namespace jobcache::cli
