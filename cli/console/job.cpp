// A job, a batch or an orchestration: its verdict, its causes, who is still out, and how to retry.
#include <algorithm>

#include "base/text.hpp"
#include "console/chart.hpp"
#include "console/parts.hpp"
#include "console/results.hpp"
#include "print/jobs.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kNamesServed = 100;
constexpr size_t kNamesSaved = 5000;
constexpr size_t kLongestCommand = 20'000;

size_t minions_in(const Status& status) {
  return status.succeeded.size() + status.failed.size() + status.missing.size();
}

// Only a job in which nothing was applied is a dry run.
bool is_dry(const Status& status) {
  if (!status.jobs.empty()) {
    const auto applied = [](const Status& job) { return !job.arrivals.empty() && !is_dry(job); };
    return !status.dry.empty() && std::ranges::none_of(status.jobs, applied);
  }
  return !status.dry.empty() && status.dry.size() == status.arrivals.size();
}

std::string job_headline(const Status& status, Exit exit) {
  const auto of_all = [&](const std::vector<std::string>& some) {
    return concat(with_commas(some.size()), " of ", counted(minions_in(status), "minion"));
  };
  if (exit == Exit::kFine) {
    return is_dry(status) ? of_all(status.pending) + " would change"
                          : "Succeeded on " + counted(minions_in(status), "minion");
  }
  if (exit == Exit::kFailure) {
    return status.failed.empty() ? "Failed: the job has a conflict"
                                 : "Failed on " + of_all(status.failed);
  }
  return concat(
      "Incomplete: ",
      status.missing.empty() ? "the outcome is not known" : of_all(status.missing) + " missing",
      status.failed.empty() ? "" : concat(", ", with_commas(status.failed.size()), " failed"));
}

Html about_job(const Source& source, const Status& status, bool whole) {
  const Job& job = status.job;
  Html text = html("<code>{}</code>", brief(call_text(job)));
  if (!job.targets.empty()) text += html(" on <code>{}</code>", brief(target_text(job)));
  if (!author_text(job).empty()) text += html(" by {}", brief(author_text(job)));
  text += html(", started {}.", when(job.started));
  if (source.saved || job.origin == Origin::kScheduled) return text;
  return html(
      "{} {}", text,
      whole ? source.link(source.url_with("run", ""), "Only this job")
            : source.link(source.url_with("run", "true"), "Look for its batch or orchestration"));
}

Html group(const Source& source, std::string_view tone, std::string_view label,
           std::vector<std::string> minions) {
  std::erase_if(minions, [&](const std::string& minion) { return !source.shows(minion); });
  if (minions.empty()) return {};
  return html("<div id='{}' class='group {}'><h3>{} {}</h3>{}</div>", label, tone,
              with_commas(minions.size()), label,
              names(source, minions, minions.size(), source.saved ? kNamesSaved : kNamesServed));
}

Html retry_section(const Source& source, const StatusQuery& query, const Status& status,
                   std::string_view subject) {
  if (status.failed.empty() && status.missing.empty()) return {};
  Html body;
  try {
    const Retry again = retry(source.cache, query);
    for (const RetryCommand& command : again.commands) {
      const bool fits = body.size() + command.line.size() <= kLongestCommand;
      body += html("<pre class='command'>{}</pre>",
                   fits ? command.line : concat("jobcache retry ", subject));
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

Html steps_section(const Source& source, const Status& whole, const std::string& subject) {
  std::vector<Step> steps;
  add_steps(whole, 0, steps);
  const auto fraction = [&](Time time) {
    const auto span = static_cast<double>(std::max<Duration>(end_of(whole) - whole.job.started, 1));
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

Html timeline(const Source& source, const Status& status) {
  if (status.arrivals.size() < 2 || source.is_filtered()) return {};
  std::vector<Bar> bars;
  for (const Arrival& each : status.arrivals) {
    bars.push_back({.time = std::max(each.time, status.job.started),
                    .failed = each.succeeded ? 0 : 1,
                    .succeeded = each.succeeded ? 1 : 0});
  }
  const auto after = [&](const Bar& bar) { return elapsed_text(bar.time - status.job.started); };
  return section("timeline", "Timeline of returns",
                 concat("Half had come after ", after(bars[(bars.size() - 1) / 2]),
                        ", and the last after ", after(bars.back()), "."),
                 chart(bars, status.job.started));
}

Page one_job(const Source& source, const Visit& visit) {
  return job_page(
      source, {.jids = {std::string(value_in(visit.names, "jid"))}, .run = !source["run"].empty()});
}

const Registered<Screen> kJobScreen({"/jobs/{jid}", served<one_job>});

}  // namespace

Page job_page(const Source& source, const StatusQuery& query) {
  const Status job = std::move(status(source.cache, query).front());
  if (!job.known) {
    throw Error(job.partial ? Error::kUnavailable : Error::kUnknownJob, notes_of(job).front());
  }
  const std::string subject = brief(job.job.jid) + (query.run ? " --run" : "");
  Results results(source, job, subject);
  const auto add = [&results](const ResultGroup& each) { results.add(each); };
  const bool partial = query.run ? summary_of_run(source.cache, query.jids.front(), add).partial
                                 : summary(source.cache, query.jids.front(), add);

  constexpr std::string_view kKinds[] = {"Job ", "Orchestration ", "Batch "};
  Page page{.subject = concat(kKinds[static_cast<int>(job.run)], brief(job.job.jid)),
            .tone = tone_of(job.verdict),
            .about = about_job(source, job, query.run),
            .exit = partial ? Exit::kUnreachable : static_cast<Exit>(job.verdict),
            .proves_success = !job.damaged && !results.met_damage() && !is_dry(job),
            .notes = notes_of(job)};
  if (results.met_damage()) {
    page.exit = std::max(page.exit, Exit::kIncomplete);
    page.tone = "missing";
    page.notes.emplace_back(
        "a return is damaged, so the outcome is not known; see `jobcache verify`");
  }
  page.headline = concat(is_dry(job) ? "Dry run. " : "", job_headline(job, page.exit));
  if (is_dry(job) && page.exit == Exit::kFine) page.tone = "pending";
  if (!job.dry.empty()) {
    page.notes.push_back(concat("states ran with `test=True`, which applies nothing",
                                is_dry(job) ? "" : ", on " + counted(job.dry.size(), "minion")));
  }

  Html groups;
  const auto add_group = [&](std::string_view tone, std::string_view label,
                             const std::vector<std::string>& minions, bool always) {
    if (always || !minions.empty())
      page.tiles += tile(source, tone, minions.size(), label, concat("#", label));
    if (label != "missing") groups += group(source, tone, label, minions);
  };
  add_group("failed", "failed", job.failed, true);
  add_group("missing", "missing", job.missing, true);
  add_group("ok", "succeeded", job.succeeded, true);
  add_group("changed", "changed", job.changed, false);
  add_group("pending", "pending", job.pending, false);
  add_group("idle", "ignored", job.ignored, false);

  const size_t minions = minions_in(job);
  page.sections =
      html("{}{}{}{}{}{}{}{}", results.causes(minions),
           section("out", "Still out", "They should have answered, and have not.",
                   group(source, "missing", "missing", job.missing)),
           retry_section(source, query, job, subject), steps_section(source, job, subject),
           results.values(minions), results.changes(minions), timeline(source, job),
           section("minions", "Minions", "The changed and the pending are also among the others.",
                   groups));
  return page;
}

}  // namespace jobcache::cli::console
