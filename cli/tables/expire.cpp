#include <cmath>
#include <map>

#include "printer.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kJobsShown = 50;

std::string why_expired(Value job) {
  const auto keep = job["keep"].number();
  return concat(job["reason"].text(),
                keep ? concat(" (", duration_text(std::llround(*keep * kSecond)), ")") : "");
}

Exit print_expiry(const Call& call) {
  Output& output = call.output;
  const bool dry_run = call.request.flag("dry_run");
  const Time now = system_time();
  std::vector<std::vector<Cell>> jobs;
  std::map<std::string, int64_t> reasons;
  int64_t count = 0;
  std::string totals;
  const Exit exit = call.each_row([&](Value row) {
    if (!row["jid"]) {
      totals =
          concat(dry_run ? "Would erase " : "Erased ", counted(row["jobs"].integer_or(0), "job"),
                 " and ", counted(row["events"].integer_or(0), "event"), " (",
                 size_text(row["size"].integer_or(0)), ").");
      return;
    }
    ++reasons[why_expired(row)];
    output.progress("jobs", ++count, 0);
    if (!dry_run || jobs.size() == kJobsShown) return;
    jobs.push_back({{text_of(row["jid"])},
                    {text_of(row["function"])},
                    {duration_text(now - time_of(row["updated"]))},
                    {why_expired(row)}});
  });

  if (!jobs.empty()) {
    output.table({{"JID"}, {"FUNCTION", Column::kElastic}, {"IDLE", Column::kNumber}, {"BY"}},
                 jobs);
    if (const int64_t more = count - std::ssize(jobs); more > 0) {
      output.line(concat("... and ", with_commas(more), " more, which --out json lists"));
    }
    output.line("");
  }
  for (const auto& [reason, number] : reasons) {
    output.line(concat(with_commas(number), " by ", reason));
  }
  output.line(totals);
  return exit;
}

const Registered<Printer> kExpireTable({{"expire"}, "table", print_expiry});

}  // namespace
}  // namespace jobcache::cli
