#include "printer.hpp"

namespace jobcache::cli {
namespace {

// The command holds no control character but line breaks and tabs, which must stay as they are.
Exit print_retry(const Call& call) {
  return call.each_row([&](Value row) { call.output.verbatim(text_of(row["command"]) + "\n"); });
}

const Registered<Printer> kRetryTable({{"retry"}, "table", print_retry});

}  // namespace
}  // namespace jobcache::cli
