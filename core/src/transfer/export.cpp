// Gives the store as lines that an import takes, oldest job first: the jobs that pass the filter,
// with Salt's probes, and then the events, unless the filter asks for more than a span of time.
#include <algorithm>

#include "base/text.hpp"
#include "facts/event_intake.hpp"
#include "facts/seal.hpp"
#include "question.hpp"
#include "questions/filter.hpp"
#include "transfer/line_format.hpp"
#include "transfer/walk.hpp"

namespace jobcache {
namespace {

bool asks_about_jobs(const JobFilter& filter) {
  return !filter.functions.empty() || !filter.targets.empty() || !filter.minions.empty() ||
         !filter.users.empty() || !filter.metadata.empty() || !filter.origins.empty() ||
         filter.failed || filter.incomplete;
}

bool heads_pass(const JobFilter& filter, std::span<const Fact> heads) {
  std::vector<Fact> sound;
  std::ranges::copy_if(heads, std::back_inserter(sound),
                       [](const Fact& fact) { return intact(fact, false); });
  const std::vector<JobRecord> records = assemble(sound, false);
  return !records.empty() && load_passes(filter, records[0].job) &&
         record_passes(filter, records[0]);
}

Exit answer_export(Cache& cache, const Request& request, const Reply& reply) {
  const Options& options = cache.core().options;
  Exit exit = Exit::kFine;
  const auto skipped = [&](const std::string& what) {
    exit = Exit::kFailure;
    log(options, LogLevel::kError, "skipped " + what);
  };
  JobFilter filter = filter_from(request);
  filter.all = true;
  const bool selective = asks_about_jobs(filter);
  const Time since = filter.since.value_or(0);
  const Time until = filter.until.value_or(INT64_MAX);

  const auto give = [&](const Fact& fact) {
    std::string line;
    try {
      if (fact.kind == Kind::kEvent) {
        const Time time = event_of(fact).time;
        if (time < since || time > until) return;
      }
      line = export_line(fact);
    } catch (const Error& error) {
      return skipped(concat(record_name(fact), ": ", error.what()));
    }
    reply.row(Packer().string(line).bytes());
  };
  const auto choose = [&](std::span<const Fact> heads) {
    return !selective || heads_pass(filter, heads);
  };
  const auto choose_minute = [&](std::span<const Fact> heads) {
    const Time minute = minute_of(heads[0].job).value_or(since);
    return minute + kMinute > since && minute <= until;
  };

  LogLines damage;
  Store store(options.url, options, damage);
  const auto export_all = [&](const Walk& walk) {
    for (const std::string& finding : walk_facts(store, walk, give)) skipped("damage: " + finding);
  };
  export_all({Space::kJobs, since, until, choose});
  if (!selective) export_all({.space = Space::kEvents, .choose = choose_minute});
  if (!selective) export_all({Space::kNotes, since, until});
  for (const std::string& finding : distinct_messages(damage)) skipped("damage: " + finding);

  for (const Backlog& backlog : cache.core().storage.backlogs()) {
    if (backlog.mirror || backlog.facts == 0) continue;
    skipped(concat(backlog.facts, " records that wait in the spool; run `jobcache drain` first"));
  }
  return exit;
}

std::vector<Parameter> export_parameters() {
  std::vector<Parameter> parameters = filter_parameters();
  std::ranges::find(parameters, "all", &Parameter::name)->help =
      "Implied: an export includes Salt's probes";
  return parameters;
}

const Registered<Question> kExportQuestion(
    {.name = "export",
     .summary = "Write jobs and events as JSON Lines, which import reads back without loss",
     .examples = "jobcache export | zstd > jobs.jsonl.zst\n"
                 "jobcache export --failed --since 1d | jq 'select(.succeeded == false) | .minion'",
     .parameters = export_parameters(),
     .answer = answer_export,
     .command = "export"});

}  // namespace
}  // namespace jobcache
