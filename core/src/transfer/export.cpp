#include "transfer/export.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "core.hpp"
#include "facts/event_intake.hpp"
#include "facts/seal.hpp"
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

}  // namespace

void export_history(Core& core, JobFilter filter, const std::function<void(std::string_view)>& each,
                    const OnSkip& skipped) {
  const Options& options = core.options;
  filter.all = true;
  const bool selective = asks_about_jobs(filter);
  const Time since = filter.since.value_or(0);
  const Time until = filter.until.value_or(INT64_MAX);

  bool begun = false;
  JobPart part;
  const auto give = [&](const Fact& fact) {
    std::string line;
    try {
      if (fact.kind == Kind::kEvent) {
        const Time time = event_of(fact).time;
        if (time < since || time > until) return;
      }
      line = export_line(fact, {part.number + 1, part.of});
      ++part.number;
    } catch (const Error& error) {
      return skipped(concat(record_name(fact), ": ", error.what()));
    }
    if (!std::exchange(begun, true)) each(kFirstExportLine);
    each(line);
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
  const auto export_all = [&](Walk walk) {
    walk.begin_job = [&](int64_t parts) { part = {0, parts}; };
    walk.lost = give;
    for (const std::string& finding : walk_facts(store, walk, give)) skipped("damage: " + finding);
  };
  export_all({Space::kJobs, since, until, choose});
  if (!selective) export_all({.space = Space::kEvents, .choose = choose_minute});
  if (!selective && !filter.since && !filter.until) export_all({Space::kNotes});
  if (begun) each(kLastExportLine);
  for (const std::string& finding : distinct_messages(damage)) skipped("damage: " + finding);

  for (const Backlog& backlog : core.storage.backlogs()) {
    if (backlog.mirror || backlog.facts == 0) continue;
    skipped(concat(backlog.facts, " records that wait in the spool; run `jobcache drain` first"));
  }
}

}  // namespace jobcache
