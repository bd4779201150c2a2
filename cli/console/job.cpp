// A job, a batch or an orchestration: its verdict, its causes, who is still out, and how to retry.
#include <algorithm>

#include "base/text.hpp"
#include "console/job_sheet.hpp"
#include "console/parts.hpp"
#include "print/jobs.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kNamesServed = 60;
constexpr size_t kNamesSaved = 5000;
constexpr size_t kLongestCommand = 20'000;

std::string job_headline(const JobSheet& job, Exit exit) {
  const auto of_all = [&](const Names& some) {
    return concat(with_commas(some.size()), " of ", counted(job.minions(), "minion"));
  };
  if (exit == Exit::kFine) {
    if (job.is_dry()) return of_all(job.pending) + " would change";
    const bool on_master = job.minions() == 0 && job.status.run == Status::Run::kOrchestration;
    return "Succeeded on " + (on_master ? "the master" : counted(job.minions(), "minion"));
  }
  if (exit == Exit::kFailure) {
    if (!job.failed.empty()) return "Failed on " + of_all(job.failed);
    return job.failed_on_master ? "Failed on the master" : "Failed: the job has a conflict";
  }
  if (job.missing.empty()) {
    return job.failed.empty() ? "Incomplete: the outcome is not known"
                              : concat("Incomplete: ", of_all(job.failed), " failed");
  }
  return concat("Incomplete: ", of_all(job.missing), " missing",
                job.failed.empty() ? "" : concat(", ", with_commas(job.failed.size()), " failed"));
}

Html about_job(const Source& source, const Status& status, bool whole) {
  const Job& job = status.job;
  Html text = html("<code>{}</code>", brief(call_text(job)));
  if (!job.targets.empty()) text += html(" on <code>{}</code>", brief(target_text(job)));
  if (!author_text(job).empty()) text += html(" by {}", brief(author_text(job)));
  text += html(", started {}.", when(job.started));
  if (source.saved || job.origin == Origin::kScheduled) return text;
  return html("{} {}", text,
              whole ? source.link(source.url_with("run", ""), "Only this job")
                    : source.link(source.url_with("run", "true"),
                                  status.run == Status::Run::kOrchestration
                                      ? "Show its steps"
                                      : "Look for its batch or orchestration"));
}

size_t count_shown(const Source& source, const Names& all) {
  if (!source.is_filtered()) return all.size();
  return std::ranges::count_if(all, [&](const std::string& each) { return source.shows(each); });
}

Html group(const Source& source, std::string_view tone, std::string_view label, const Names& all) {
  const size_t count = count_shown(source, all);
  if (count == 0) return {};
  const size_t most = source.saved ? kNamesSaved : kNamesServed;
  const size_t begin = page_start(source, label, count);
  std::vector<std::string> some;
  size_t passed = 0;
  for (auto next = all.begin(); next != all.end() && some.size() < most; ++next) {
    if (source.shows(*next) && passed++ >= begin) some.push_back(*next);
  }
  const Html list =
      source.saved ? names(source, some, count)
                   : html("{}{}", names(source, some, some.size()),
                          pager(source, {label, begin, passed, count, most, concat("#", label)}));
  return html("<div id='{}' class='group {}'><h3>{} {}</h3>{}</div>", label, tone,
              with_commas(count), label, list);
}

// Where the names alone are too long to show, it is the command that prints them.
Retry retry_of(const Source& source, const JobSheet& job, std::string_view subject) {
  size_t bytes = 0;
  for (const Names* list : {&job.failed, &job.missing}) {
    for (const std::string& minion : *list) {
      bytes += minion.size() + 1;
      if (bytes > kLongestCommand)
        return {.commands = {{.line = concat("jobcache retry ", subject)}}};
    }
  }
  Status status = job.status;
  status.failed.assign(job.failed.begin(), job.failed.end());
  status.missing.assign(job.missing.begin(), job.missing.end());
  return retry(source.cache, job.query, status);
}

Html retry_section(const Source& source, const JobSheet& job, std::string_view subject) {
  if (job.failed.empty() && job.missing.empty()) return {};
  Html body;
  try {
    const Retry again = retry_of(source, job, subject);
    for (const RetryCommand& command : again.commands) {
      const bool fits = body.size() + command.line.size() <= kLongestCommand;
      body += html("<pre class='command'>{}</pre>",
                   fits ? command.line : concat("jobcache retry ", subject));
      if (!source.saved) body += html("<button class='copy' aria-label='Copy'></button>");
      if (!fits) break;
    }
    for (const std::string& note : again.notes)
      body += html("<p class='dim note'>{}.</p>", with_code(brief(note)));
  } catch (const Error& error) {
    if (error.code() != Error::kInvalid) return {};
    body = html("<p class='dim note'>{}.</p>", with_code(error.what()));
  }
  return section("retry", "Retry", "This runs it again on all minions that failed or are missing.",
                 body);
}

struct Step {
  const Status* status = nullptr;
  size_t depth = 0;
};

void add_steps(const Status& parent, size_t depth, std::vector<Step>& steps) {
  for (const Status& job : parent.jobs) {
    steps.push_back({&job, depth});
    add_steps(job, depth + 1, steps);
  }
}

Time end_of(const Status& status) {
  return status.arrivals.empty() ? status.job.started : status.arrivals.back().time;
}

Html steps_section(const Source& source, const JobSheet& job, const std::string& subject) {
  const Status& whole = job.status;
  std::vector<Step> steps;
  add_steps(whole, 0, steps);
  const auto fraction = [&](Time time) {
    const auto span = static_cast<double>(std::max<Duration>(job.timeline.last, 1));
    return std::clamp(static_cast<double>(time - whole.job.started) / span, 0.0, 1.0);
  };
  const auto row = [&](size_t index) {
    const Status& step = *steps[index].status;
    std::string indent;
    for (size_t i = 0; i < steps[index].depth; ++i) indent += "↳ ";
    const auto count = [](const auto& minions) {
      return minions.empty() ? "" : with_commas(minions.size());
    };
    const std::string_view tone = tone_of(step.verdict);
    return html(
        "<tr class='{}'><td>{}{}</td><td>{}</td><td class='words'>{} on {} <span "
        "class='dim'>{}</span></td>"
        "<td class='number'>{}</td><td class='number'>{}</td><td>{}</td></tr>\n",
        tone, indent,
        source.link("/jobs/" + url_encoded(step.job.jid),
                    brief(step.step.empty() ? step.job.jid : step.step)),
        pill(tone, tone == "ok"       ? "succeeded"
                   : tone == "failed" ? "failed"
                                      : "incomplete"),
        call_text(step.job), target_text(step.job), brief(join(notes_of(step), "; ")),
        count(step.failed), count(step.missing),
        meter(fraction(step.job.started), fraction(end_of(step))));
  };
  return section("steps", whole.run == Status::Run::kBatch ? "Slices" : "Steps",
                 "Each bar runs from a job's start to its last return.",
                 paged(source, {steps.size(), row, "job", "status " + subject,
                                "Job,Verdict,Call,#Failed,#Missing,Time"}));
}

Html timeline_section(const Source& source, const Timeline& timeline) {
  if (timeline.returns < 2 || source.is_filtered()) return {};
  std::vector<Bar> bars;
  Duration half = 0;
  int64_t returns = 0;
  for (const auto& [index, bar] : timeline.bars) {
    if (2 * returns < timeline.returns) half = bar.time;
    returns += bar.failed + bar.succeeded;
    bars.push_back(bar);
  }
  return section("timeline", "Timeline of returns",
                 concat("Half had come after ", elapsed_text(half), ", and the last after ",
                        elapsed_text(timeline.last), "."),
                 chart(bars, 0));
}

Html job_sections(const Source& source, const JobSheet& job, const Html& groups) {
  const std::string subject = brief(job.status.job.jid) + (job.query.run ? " --run" : "");
  const auto list = [&](const Findings& findings, std::string_view noun) {
    return findings.list(source, noun, subject, job.minions());
  };
  Html all = section("causes", "Causes",
                     "What failed, on most minions first. Those in grey only follow from another.",
                     list(job.results.causes, "cause"));
  all += section("out", "Still out", "They should have answered, and have not.",
                 group(source, "missing", "missing", job.missing));
  all += retry_section(source, job, subject);
  all += steps_section(source, job, subject);
  all += section("results", "Results", "Minions that succeeded, by what they returned.",
                 list(job.results.values, "result"));
  all += section("changes", job.pending.empty() ? "Changes" : "Changes and pending changes",
                 source.diffs ? "Each state, on most minions first."
                              : "Each state, on most minions first. `--diffs` adds what changed.",
                 list(job.results.changes, "state"));
  all += timeline_section(source, job.timeline);
  return all += section("minions", "Minions",
                        "The changed and the pending are also among the others.", groups);
}

Page page_of(const Source& source, JobSheet& sheet) {
  sheet.catch_up(source);
  const Status& job = sheet.status;
  const bool is_dry = sheet.is_dry();
  constexpr std::string_view kKinds[] = {"Job ", "Orchestration ", "Batch "};
  Page page{.subject = concat(kKinds[static_cast<int>(job.run)], brief(job.job.jid)),
            .tone = tone_of(job.verdict),
            .about = about_job(source, job, sheet.query.run),
            .exit = sheet.partial ? Exit::kUnreachable : static_cast<Exit>(job.verdict),
            .proves_success = !job.damaged && !sheet.results.met_damage() && !is_dry,
            .notes = notes_of(job)};
  if (sheet.results.met_damage()) {
    page.exit = std::max(page.exit, Exit::kIncomplete);
    page.tone = "missing";
    page.notes.emplace_back(
        "a return is damaged, so the outcome is not known; see `jobcache verify`");
  }
  page.headline = concat(is_dry ? "Dry run. " : "", job_headline(sheet, page.exit));
  if (is_dry && page.exit == Exit::kFine) page.tone = "pending";
  if (sheet.dry > 0) {
    page.notes.push_back(concat("states ran with `test=True`, which applies nothing",
                                is_dry ? "" : ", on " + counted(sheet.dry, "minion")));
  }

  Html groups;
  const auto add_group = [&](std::string_view tone, std::string_view label, const Names& minions,
                             bool always) {
    if (always || !minions.empty())
      page.tiles += tile(source, tone, count_shown(source, minions), label, concat("#", label));
    if (label != "missing") groups += group(source, tone, label, minions);
  };
  add_group("failed", "failed", sheet.failed, true);
  add_group("missing", "missing", sheet.missing, true);
  add_group("ok", "succeeded", sheet.succeeded, true);
  add_group("changed", "changed", sheet.changed, false);
  add_group("pending", "pending", sheet.pending, false);
  add_group("idle", "ignored", sheet.ignored, false);
  page.sections = job_sections(source, sheet, groups);
  return page;
}

Page one_job(const Source& source, const Visit& visit) {
  if (!visit.memory) {
    visit.memory = std::make_unique<JobSheet>(
        source.cache, StatusQuery{.jids = {std::string(value_in(visit.names, "jid"))},
                                  .run = !source["run"].empty()});
  }
  return page_of(source, dynamic_cast<JobSheet&>(*visit.memory));
}

const Registered<Screen> kJobScreen({"/jobs/{jid}", served<one_job>});

}  // namespace

Page job_page(const Source& source, const StatusQuery& query) {
  JobSheet sheet(source.cache, query);
  return page_of(source, sheet);
}

}  // namespace jobcache::cli::console
