// The table's entries for the questions that list jobs.
#include "base/text.hpp"
#include "question.hpp"
#include "questions/damage.hpp"
#include "questions/filter.hpp"
#include "questions/grep.hpp"
#include "questions/rows.hpp"
#include "questions/selection.hpp"

namespace jobcache {
namespace {

Exit answer_active(Cache& cache, const Request& request, const Reply& reply) {
  return exit_of_listing(active(cache, filter_from(request), [&](const ActiveJob& job) {
    reply.row(row_of(job, reply.detailed));
  }));
}

std::vector<Parameter> active_parameters() {
  std::vector<Parameter> parameters = filter_parameters();
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.name == "failed" || parameter.name == "incomplete";
  });
  return parameters;
}

const Registered<Question> kActiveQuestion(
    {.name = "active",
     .summary = "List the jobs that still lack returns, with every outstanding minion",
     .examples = "jobcache active --since 1h\n"
                 "jobcache active --function 'state.*' --out json",
     .parameters = active_parameters(),
     .answer = answer_active,
     .command = "active",
     .runner_key = "jobs"});

Exit answer_jobs(Cache& cache, const Request& request, const Reply& reply) {
  JobsQuery query{.filter = filter_from(request), .cursor = request.text("cursor").value_or("")};
  query.limit = request.count("limit").value_or(query.limit);
  Storage& storage = cache.core().storage;
  JobTest test;
  std::optional<Grep> grep;
  int64_t hidden = 0;
  if (const auto text = request.text("grep")) {
    grep.emplace(storage, *text, reply);
    // Whoever looks for a secret must learn of Salt's bookkeeping jobs that hold it too.
    test = [&, all = std::exchange(query.filter.all, true)](const JobRecord& record) {
      if (!(*grep)(record)) return false;
      const bool is_shown = functions_pass(record.job.functions, {}, all);
      hidden += is_shown ? 0 : 1;
      return is_shown;
    };
  }
  Time oldest = INT64_MAX;
  const auto each = [&](const ListedJob& listed) {
    oldest = std::min(oldest, listed.job.started);
    reply.row(row_of(listed));
  };
  const bool partial = jobs_passing(cache, query, test, each) || (grep && grep->partial());
  if (hidden > 0) {
    reply.note(concat(hidden, hidden == 1 ? " hidden job matches" : " hidden jobs match",
                      " too, such as saltutil.find_job; --all lists them"));
  }
  // A job that a filter left out may have passed it with the lost record.
  if (query.filter.failed || query.filter.incomplete) oldest = query.filter.since.value_or(0);
  return exit_of_reading(partial, !partial && read_doubts(storage).cover_job(oldest), reply);
}

const Registered<Question> kJobsQuestion(
    {.name = "jobs",
     .summary = "List jobs, newest first",
     .examples = "jobcache jobs --function 'state.*' --failed --since 2h\n"
                 "jobcache jobs --minion web01 --limit 10\n"
                 "jobcache jobs --metadata ticket=CHG-1042 --out json",
     .parameters = filter_parameters(
         {{"limit", Parameter::kCount, "COUNT", "At most this many (default: 50; 0 for no limit)"},
          {"cursor", Parameter::kText, "CURSOR", "Go on after the page that gave this cursor"},
          {"grep", Parameter::kText, "TEXT", "Jobs with this text in an argument or a return"}}),
     .answer = answer_jobs,
     .command = "jobs",
     .runner_key = "jobs"});

Exit answer_latest(Cache& cache, const Request& request, const Reply& reply) {
  const Latest found = latest(cache, {.functions = request.texts("function"),
                                      .all = request.flag("all"),
                                      .failed = request.flag("failed"),
                                      .older_than = request.duration("older_than"),
                                      .highstate = request.flag("highstate")});
  const Time now = cache.core().now();
  for (const Return& answer : found.returns) reply.row(latest_row(answer, now));
  return exit_of_reading(found.partial, found.damaged, reply);
}

const Registered<Question> kLatestQuestion(
    {.name = "latest",
     .summary = "List each minion's most recent run",
     .examples = "jobcache latest --highstate --failed\n"
                 "jobcache latest --older-than 1d",
     .parameters = {{"function", Parameter::kTexts, "GLOB", "Count only runs of such a function"},
                    {"highstate", Parameter::kFlag, "",
                     "Count only real highstates: no single sls, no dry run"},
                    {"failed", Parameter::kFlag, "", "Only minions whose latest run failed"},
                    {"older_than", Parameter::kDuration, "DURATION",
                     "Only minions whose latest run ended longer ago"},
                    {"all", Parameter::kFlag, "", "Count Salt's probes as runs"}},
     .answer = answer_latest,
     .command = "latest",
     .runner_key = "returns"});

}  // namespace
}  // namespace jobcache
