#include "print/jobs.hpp"

namespace jobcache::cli {
namespace {

Exit print_forgotten(const Call& call) {
  return call.each_row([&](Value row) {
    const std::string minion = text_of(row["minion"]);
    call.output.line(
        {Cell{is_true(row["retired"])
                  ? concat("Forgot ", minion, ". It is listed again when it next answers.")
                  : concat("States dismissed on ", minion, ": ", count_of(row["dismissed"]),
                           ". Each is listed again if it fails again.")}});
  });
}

const Registered<Printer> kForgetTable({{"forget"}, "table", print_forgotten});

}  // namespace
}  // namespace jobcache::cli
