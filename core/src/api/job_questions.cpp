// The table's entries for the questions of questions.hpp.
#include <set>

#include "base/text.hpp"
#include "question.hpp"
#include "questions/damage.hpp"
#include "questions/filter.hpp"
#include "questions/grep.hpp"
#include "questions/rows.hpp"
#include "questions/selection.hpp"
#include "questions/status.hpp"

namespace jobcache {
namespace {

Parameter run_parameter() {
  return {"run", Parameter::kFlag, "",
          "Judge the whole orchestration or batch that the job is part of"};
}

std::vector<Parameter> status_parameters(std::initializer_list<Parameter> more = {}) {
  std::vector<Parameter> parameters = {
      {"jids", Parameter::kTexts, "JID", "A job, or several", Parameter::kRequired},
      {"expect", Parameter::kNames, "ID,...", "Minions that should answer too, in one of the jobs"},
      {"ignore", Parameter::kNames, "GLOB,...", "Minions that do not count"},
      run_parameter(),
      {"fail_on_changes", Parameter::kFlag, "", "Fail if a state changed something, or would"}};
  parameters.insert(parameters.end(), more);
  return parameters;
}

StatusQuery status_query_from(const Request& request) {
  return {request.texts("jids"), request.texts("expect"), request.texts("ignore"),
          request.flag("run"), request.flag("fail_on_changes")};
}

Exit tell_statuses(const std::vector<Status>& statuses, const Reply& reply) {
  Verdict worst = Verdict::kSucceeded;
  for (const Status& status : statuses) {
    worst = std::max(worst, status.verdict);
    reply.row(row_of(status, reply.detailed));
    if (status.verdict == Verdict::kUnknown) reply.note(notes_on(status).front());
  }
  return static_cast<Exit>(worst);
}

Exit answer_status(Cache& cache, const Request& request, const Reply& reply) {
  return tell_statuses(status(cache, status_query_from(request)), reply);
}

const Registered<Question> kStatusQuestion(
    {.name = "status",
     .summary = "Tell who succeeded, who failed and who is missing",
     .examples = "jobcache status 20261225084408832090\n"
                 "jobcache status deploy-42 --expect web07 --ignore 'lab*'\n"
                 "jobcache status deploy-42 --out json | jq -r '.failed[]'",
     .parameters = status_parameters(),
     .answer = answer_status,
     .command = "status",
     .runner_key = "jobs"});

Exit answer_wait(Cache& cache, const Request& request, const Reply& reply) {
  Patience patience{.timeout = request.duration("timeout")};
  patience.grace = request.duration("grace").value_or(patience.grace);
  patience.settle = request.duration("settle").value_or(patience.settle);
  bool outage = false;
  patience.on_poll = [&](const Progress& progress) {
    if (!outage && !progress.outage.empty()) reply.note(progress.outage + "; still waiting");
    outage = !progress.outage.empty();
    reply.row(row_of(progress));
  };
  if (request.flag("returns")) {
    patience.on_return = [&](Return& each) { reply.row(return_row(each, reply.detailed)); };
  }
  const std::vector<Status> statuses = wait(cache, status_query_from(request), patience);
  const Exit exit = tell_statuses(statuses, reply);
  int64_t missing = 0;
  for (const Status& status : statuses) {
    if (status.awaited && !status.nocache) missing += std::ssize(status.missing);
  }
  if (missing > 0) reply.note(concat("timed out with ", with_commas(missing), " missing"));
  return exit;
}

const Registered<Question> kWaitQuestion(
    {.name = "wait",
     .summary = "Wait until every expected minion has returned, then tell the status",
     .examples = "jobcache wait deploy-42 --timeout 10m\n"
                 "jobcache wait deploy-42 --returns --settle 15s",
     .parameters = status_parameters(
         {{"timeout", Parameter::kDuration, "DURATION", "Give up after this long (default: never)"},
          {"grace", Parameter::kDuration, "DURATION",
           "How long a job may take to appear (default: 10s)"},
          {"settle", Parameter::kDuration, "DURATION",
           "End only when no minion was added for this long"},
          {"returns", Parameter::kFlag, "", "Give each return as it arrives"}}),
     .answer = answer_wait,
     .command = "wait",
     .runner_key = "jobs",
     .needs_store = false});  // The awaited job may be the store's first.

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
  if (const auto text = request.text("grep")) test = std::ref(grep.emplace(storage, *text, reply));
  Time oldest = INT64_MAX;
  const auto each = [&](const ListedJob& listed) {
    oldest = std::min(oldest, listed.job.started);
    reply.row(row_of(listed));
  };
  const bool partial = jobs_passing(cache, query, test, each) || (grep && grep->partial());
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

Exit answer_summary(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jid = *request.text("jid");
  const auto tell = [&](const ResultGroup& group) { reply.row(row_of(group, reply.detailed)); };
  if (!request.flag("run")) return exit_of_listing(summary(cache, jid, tell));
  const Status run = summary_of_run(cache, jid, tell);
  for (const std::string& doubt : run.doubts) {
    if (!reply.detailed) reply.note(doubt);  // A table begins with them.
  }
  return static_cast<Exit>(run.verdict);
}

const Registered<Question> kSummaryQuestion(
    {.name = "summary",
     .summary = "Group a job's minions by identical result",
     .examples = "jobcache summary 20261225084420151201\n"
                 "jobcache summary deploy-42 --out json | jq '{count, return}'",
     .parameters = {{"jid", Parameter::kText, "JID", "The job", Parameter::kRequired},
                    run_parameter()},
     .answer = answer_summary,
     .command = "summary",
     .runner_key = "groups"});

Exit answer_returns(Cache& cache, const Request& request, const Reply& reply) {
  const std::string jid = *request.text("jid");
  const std::vector<std::string> named = request.texts("minions");
  std::set<std::string> absent(named.begin(), named.end());
  const bool partial = cache.returns(jid, {absent.begin(), absent.end()}, [&](Return& answer) {
    absent.erase(answer.minion);
    reply.row(return_row(answer, reply.detailed));
  });
  if (partial || absent.empty()) return exit_of_listing(partial);
  for (const std::string& minion : absent) {
    reply.note(concat("job ", in_quotes(jid), " has no return from ", in_quotes(minion)));
  }
  return Exit::kIncomplete;
}

const Registered<Question> kReturnsQuestion(
    {.name = "returns",
     .summary = "Show a job's returns",
     .examples = "jobcache show 20261225084420151201\n"
                 "jobcache show deploy-42 web01 --out json | jq .return",
     .parameters = {{"jid", Parameter::kText, "JID", "The job", Parameter::kRequired},
                    {"minions", Parameter::kTexts, "MINION", "Only these minions' returns",
                     Parameter::kPositional}},
     .answer = answer_returns,
     .command = "show",
     .runner_key = "returns"});

}  // namespace
}  // namespace jobcache
