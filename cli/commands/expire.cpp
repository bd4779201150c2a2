#include <jobcache/upkeep.hpp>
#include <map>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"
#include "upkeep/rows.hpp"

namespace jobcache::cli {
namespace {

constexpr size_t kJobsShown = 50;

std::string why(const ExpiredJob& expired) {
  if (expired.keep == 0) return expired.reason;
  return concat(expired.reason, " (", duration_text(expired.keep), ")");
}

ExpiryReport expire_for_people(Cache& cache, ExpiryOrder order, Output& output) {
  const Time now = system_time();
  std::vector<std::vector<Cell>> jobs;
  std::map<std::string, int64_t> reasons;
  int64_t count = 0;
  order.each = [&](const ExpiredJob& expired) {
    ++reasons[why(expired)];
    output.progress("jobs", ++count, 0);
    if (!order.dry_run || jobs.size() == kJobsShown) return;
    jobs.push_back({{expired.job.jid},
                    {join(expired.job.functions, ",")},
                    {duration_text(now - expired.updated)},
                    {why(expired)}});
  };
  const ExpiryReport report = expire(cache, order);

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
  return report;
}

Exit run_expire(const Setup& setup, const Arguments& arguments, Output& output) {
  ExpiryOrder order{
      .keep = arguments.text("--keep") == "forever" ? kForever : arguments.duration("--keep"),
      .dry_run = arguments.has("--dry-run")};
  const Options options = setup.options();
  if (!order.keep && !options.keep) {
    throw Error(Error::kInvalid,
                "no retention is known, and none is assumed: give --keep DURATION, or a master's "
                "configuration with -c");
  }
  Cache cache(options);
  if (!output.for_people()) {
    order.each = [&output](const ExpiredJob& expired) { output.row(row_of(expired)); };
    output.row(row_of(expire(cache, order), order.dry_run));
    return kFine;
  }
  const ExpiryReport report = expire_for_people(cache, order, output);
  output.line(concat(order.dry_run ? "Would erase " : "Erased ", with_commas(report.jobs),
                     report.jobs == 1 ? " job and " : " jobs and ", with_commas(report.events),
                     report.events == 1 ? " event (" : " events (", size_text(report.size), ")."));
  return kFine;
}

}  // namespace

Command expire_command() {
  return {"expire",
          "Erase the jobs and events that are past their retention or over max_size",
          "jobcache expire --dry-run\n"
          "jobcache --url sqlite:///srv/jobs.db expire --keep 7d",
          {{"--keep", "DURATION", "Such as 7d or forever, in place of keep_jobs_seconds"},
           {"--dry-run", "", "Show what would go and by which rule, and change nothing"}},
          run_expire};
}

}  // namespace jobcache::cli
