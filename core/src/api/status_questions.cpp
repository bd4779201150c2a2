// The table's entries for the questions about given jobs.
#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "question.hpp"
#include "questions/rows.hpp"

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
  parameters.push_back({"diffs", Parameter::kFlag, "", "With --out junit: include diffs"});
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
    if (status.verdict == Verdict::kUnknown) reply.note(notes_of(status).front());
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
  patience.fail_fast = request.flag("fail_fast");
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
  if (patience.fail_fast && std::ranges::count(statuses, Verdict::kFailed, &Status::verdict) > 0) {
    return Exit::kFailure;
  }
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
          {"fail_fast", Parameter::kFlag, "",
           "Exit 1 at the first failure, even while others are missing"},
          {"returns", Parameter::kFlag, "", "Give each return as it arrives"}}),
     .answer = answer_wait,
     .command = "wait",
     .runner_key = "jobs",
     .needs_store = false});  // The awaited job may be the store's first.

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
  if (request.flag("arguments")) {
    MapPacker row;
    row["type"].string("arguments");
    row["jid"].text(jid);
    row["arguments"].value(Value::trusted(arguments_of(cache, jid)));
    reply.row(row.take());
    return Exit::kFine;
  }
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
                     Parameter::kPositional},
                    {"arguments", Parameter::kFlag, "",
                     "Give the job's arguments instead, however long"}},
     .answer = answer_returns,
     .command = "show",
     .runner_key = "returns"});

Exit answer_retry(Cache& cache, const Request& request, const Reply& reply) {
  const Retry found = retry(cache, {.jids = {*request.text("jid")}, .run = request.flag("run")});
  for (const std::string& note : found.notes) reply.note(note);
  for (const RetryCommand& command : found.commands) {
    MapPacker row;
    row["jid"].text(command.jid);
    row["minions"].texts(command.minions);
    row["command"].text(command.line);
    reply.row(row.take());
  }
  return found.commands.empty() ? static_cast<Exit>(found.verdict) : Exit::kFine;
}

const Registered<Question> kRetryQuestion(
    {.name = "retry",
     .summary = "Print the salt command that runs a job again on its failed and missing minions",
     .examples = "jobcache retry 20261225084420151201\n"
                 "jobcache retry 20261225084420151201 --run",
     .parameters =
         {{"jid", Parameter::kText, "JID", "The job", Parameter::kRequired},
          {"run", Parameter::kFlag, "",
           "Cover the whole batch or orchestration, with the minions that a batch skipped"}},
     .answer = answer_retry,
     .command = "retry",
     .runner_key = "commands"});

}  // namespace
}  // namespace jobcache
