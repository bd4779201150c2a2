#include "printer.hpp"

namespace jobcache::cli {
namespace {

Exit print_upgrade(const Call& call) {
  return call.each_row([&](Value row) {
    const int64_t format = row["format"].integer_or(0);
    call.output.line(row["format_before"].integer() == format
                         ? concat("The store has format ", format, " already.")
                         : concat("The store now has format ", format,
                                  ". Running masters follow by themselves."));
  });
}

const Registered<Printer> kUpgradeTable({{"upgrade"}, "table", print_upgrade});

}  // namespace
}  // namespace jobcache::cli
