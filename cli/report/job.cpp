// The page of a job or a run: the verdict from `status`, the causes from `summary`, and the changes
// and times from the returns.
#include <algorithm>

#include "base/json.hpp"
#include "print/jobs.hpp"
#include "print/yaml.hpp"
#include "report/chart.hpp"
#include "report/findings.hpp"
#include "report/report.hpp"

namespace jobcache::cli::report {
namespace {

constexpr int64_t kCausesOpen = 3;
constexpr size_t kMissingNamed = 100;

int64_t length(Value list) { return static_cast<int64_t>(list.size()); }

std::string_view tone_of(std::string_view state) {
  return state == "succeeded" ? "ok" : state == "incomplete" ? "missing" : "failed";
}

// A file's diff stands as it is, beneath the other changes. A pid would make every minion's differ.
std::string changes_text(Value changes) {
  if (!changes.is(Value::Type::kMap)) return text_or_json(changes);
  MapPacker others;
  for (const auto& [key, value] : changes.entries()) {
    if (key.text() == "pid" || (key.text() == "diff" && value.is_text())) continue;
    others.keyed(key).value(value);
  }
  const bool any = others.size() > 0;
  const std::string packed = others.take();
  constexpr std::string_view kEmptyHeader = "--- \n+++ \n";
  std::string_view diff = changes["diff"].text();
  if (diff.starts_with(kEmptyHeader)) diff.remove_prefix(kEmptyHeader.size());
  return concat(any ? outline_of(Value::trusted(packed)) : "", diff);
}

std::string headline_of(Value result) {
  for (const Value first : result.items()) {
    if (first.is_text()) return brief(first.text());  // Salt lists the errors of rendering.
  }
  const std::string line = brief(result.is_text() ? text_of(result) : to_json(result));
  return line.empty() ? "(empty)" : line;
}

class JobReport {
 public:
  JobReport(Source& source, Value status, bool run)
      : source_(source),
        status_(status),
        job_(job_in(status)),
        subject_(brief(job_.jid) + (run ? " --run" : "")) {
    for (const std::string& note : status["notes"].texts()) source.note(note);
    grid_.add_group("failed", "Killed", status["killed"].texts());
    grid_.add_group("failed", "Failed", status["failed"].texts());
    grid_.add_group("failed", "In conflict", status["conflicting"].texts());
    grid_.add_group("missing", "Missing", status["missing"].texts());
    grid_.add_group("pending", "Would change", status["pending"].texts());
    grid_.add_group("changed", "Changed", status["changed"].texts());
    grid_.add_group("ok", "Succeeded", status["succeeded"].texts());

    MapPacker arguments;
    arguments["jid"].text(job_.jid);
    arguments["run"].boolean(run);
    source.ask("summary", std::move(arguments), [this](Value group) { add_group(group); });
    add_cause({"", "Sent returns that differ", "the earliest counts"},
              grid_.find(status["conflicting"]), "");
    read_returns(status, "");
  }

  Page page() {
    const std::string_view run = status_["run"].text();
    Page page{.subject = concat(run == "job"     ? "Job "
                                : run == "batch" ? "Batch "
                                                 : "Orchestration ",
                                brief(job_.jid)),
              .about = about()};
    set_verdict(page);
    const auto add_tile = [&](std::string_view tone, std::string_view list, std::string_view id) {
      page.tiles += tile(tone, length(status_[list]), list, id);
    };
    add_tile("failed", "failed", "causes");
    add_tile("missing", "missing", "missing");
    add_tile("ok", "succeeded", "minions");
    if (!changes_.all().empty() || dry_) add_tile("changed", "changed", "changes");
    if (dry_) add_tile("pending", "pending", "changes");

    page.sections += causes();
    page.sections += missing();
    add_steps(status_, 0);
    page.sections += section("steps", run == "batch" ? "Slices" : "Steps",
                             "Each bar runs from a job's start to its last return.",
                             steps_.finish("job", "status " + subject_));
    page.sections += section("results", "Results", "Minions that succeeded, by what they returned.",
                             results_.finish("result", "summary " + subject_));
    page.sections += changes();
    page.sections += timeline();
    page.sections += grid_.draw("status " + subject_);
    return page;
  }

 private:
  void add_cause(const Findings::Key& key, const Minions& minions, std::string_view text) {
    Finding* cause = minions.empty() ? nullptr : causes_.find_or_add(key);
    if (cause == nullptr) return;
    // A state is a cause if it is so on any minion. An orchestration's steps only relay failures.
    const bool follows =
        text.starts_with("One or more requisite failed") || key.function == "salt.state";
    cause->is_consequence = follows && (cause->count == 0 || cause->is_consequence);
    if (cause->count == 0 && brief(text) != key.id) cause->row.remark = brief(text);
    cause->add(minions, text);
  }

  void add_group(Value group) {
    const std::string_view outcome = group["outcome"].text();
    const std::string step = brief(group["step"].text());
    const Minions minions = grid_.find(group["minions"]);
    if (outcome == "missing") return;
    if (outcome == "killed") return add_cause({step, "Killed"}, minions, "");

    bool explained = false;
    for (const Value state : group["states"].items()) {
      if (state["result"].text() != "failed") break;
      add_cause(key_of(step, state), minions, state["comment"].text());
      explained = true;
    }
    const Value result = group["return"];
    const bool withheld = group["withheld"].is_text();
    const bool ran_states = group["states"].is(Value::Type::kArray);
    if (!result && !withheld && !ran_states) {
      source_.met_damage();
      damaged_ = true;
      return add_cause({step, "The return is damaged"}, minions, "");
    }
    if (!result && ran_states && (explained || outcome == "succeeded")) return;
    const std::string title = withheld ? concat("(not kept: ", group["withheld"].text(), ")")
                              : result ? headline_of(result)
                                       : "No state failed";
    const std::string text = withheld           ? ""
                             : result.is_text() ? text_of(result)
                                                : outline_of(result);
    if (outcome == "failed") {
      return add_cause({step, title, "retcode " + to_json(group["retcode"])}, minions, text);
    }
    const bool says_more = text != title && text != title + "\n";
    results_.add({.tone = "ok",
                  .title = title,
                  .kind = step.empty() ? "" : "step " + step,
                  .figure = counted(std::ssize(minions), "minion"),
                  .body = html("{}{}", grid_.names(minions), says_more ? excerpt(text) : Html())});
  }

  static Findings::Key key_of(const std::string& step, Value state) {
    return {step, brief(state["id"].text()), brief(state["function"].text())};
  }

  void read_returns(Value status, const std::string& step) {
    const bool has_steps = status["run"].text() == "orchestration";
    for (const Value job : jobs_with_returns(status)) {
      MapPacker arguments;
      arguments["jid"].value(job["jid"]);
      const std::vector<std::string> killed = job["killed"].texts();
      source_.ask("returns", std::move(arguments), [&](Value answer) {
        if (!std::ranges::binary_search(killed, answer["minion"].text())) add_return(answer, step);
      });
      if (has_steps) break;
    }
    for (const Value job : status["jobs"].items()) {
      if (has_steps) read_returns(job, brief(job["step"].text()));
    }
  }

  void add_return(Value answer, const std::string& step) {
    const std::string minion = text_of(answer["minion"]);
    const auto place = grid_.find(minion);
    if (!place) return;  // It came after the verdict.
    const Time time = std::max(time_of(answer["time"]), job_.started);
    const bool succeeded = is_true(answer["succeeded"]);
    arrivals_.push_back(
        {.time = time, .failed = succeeded ? 0 : 1, .succeeded = succeeded ? 1 : 0});
    Time& end = ends_[text_of(answer["jid"])];
    end = std::max(end, time);
    if (time >= last_.first) last_ = {time, minion};
    dry_ |= answer["kind"].text() == "dry";
    if (status_["run"].text() != "orchestration") {  // There, a minion may return many times.
      std::string detail = concat(outcome_text(succeeded, answer["retcode"]), " after ",
                                  elapsed_text(time - job_.started));
      for (const auto& [name, count] : answer["states"].entries()) {
        if (count.integer() > 0) detail += concat(", ", count_of(count), " ", name.text());
      }
      grid_.describe(minion, detail);
    }
    for (const Value state : answer["reports"].items()) {
      const std::string_view result = state["result"].text();
      if (result == "ok") break;
      const Findings::Key key = key_of(step, state);
      const bool failed = result == "failed";
      const auto cause = failed ? causes_.all().find(key) : causes_.all().end();
      // `summary` names it otherwise if its id holds the minion's. Then it is listed as a change.
      const bool is_cause = cause != causes_.all().end();
      if (is_cause) cause->second.row.kind = brief(state["sls"].text());
      if (state["fields"]["__jid__"] && status_["jobs"].size() > 0) continue;  // Its job tells.
      const Value changes = state["fields"]["changes"];
      const std::string text = changes_text(changes);
      if (failed && text.empty()) continue;
      Finding* change = (is_cause ? failed_changes_ : changes_).find_or_add(key);
      if (change == nullptr) continue;
      if (change->count == 0) {
        change->row = {.tone = failed                ? "failed"
                               : result == "pending" ? "pending"
                                                     : "changed",
                       .kind = brief(state["sls"].text()),
                       .remark = brief(state["comment"].text())};
      }
      change->add({*place}, text.empty() ? text_of(state["comment"]) : text,
                  changes["diff"].is_text());
    }
  }

  void set_verdict(Page& page) {
    const int64_t failed = length(status_["failed"]);
    const int64_t missing = length(status_["missing"]);
    const std::string all = counted(grid_.size(), "minion");
    const Exit exit = source_.exit();
    page.tone = exit == kFine ? "ok" : exit == kFailure ? "failed" : "missing";
    if (exit == kFine) {
      page.verdict =
          dry_ ? concat(with_commas(length(status_["pending"])), " of ", all, " would change")
               : "Succeeded on " + all;
    } else if (exit == kFailure) {
      page.verdict = failed > 0 ? concat("Failed on ", with_commas(failed), " of ", all)
                                : "Failed: the job has a conflict";
    } else {
      page.verdict = concat("Incomplete: ",
                            missing > 0 ? concat(with_commas(missing), " of ", all, " missing")
                                        : "the outcome is not known",
                            failed > 0 ? concat(", ", with_commas(failed), " failed") : "");
    }
    page.proves_success = !dry_ && !damaged_ && !is_true(status_["damaged"]);
    if (!dry_) return;
    page.verdict = "Dry run. " + page.verdict;
    if (exit == kFine) page.tone = "pending";
    source_.note("states ran with `test=True`, which applies nothing");
  }

  Html about() const {
    Html text = html("<code>{}</code>", brief(call_text(job_)));
    if (!job_.targets.empty()) text += html(" on <code>{}</code>", brief(target_text(job_)));
    if (!author_text(job_).empty()) text += html(" by {}", brief(author_text(job_)));
    if (job_.started > 0) text += html(", started {} UTC", minute_text(job_.started));
    return text;
  }

  Row row_of(const Findings::Key& key, const Finding& finding) const {
    Row row = finding.row;
    row.title = key.id;
    row.kind = concat(key.function, row.kind.empty() ? "" : " in ", row.kind,
                      key.step.empty() ? "" : ", step ", key.step);
    row.figure = counted(static_cast<int64_t>(finding.count), "minion");
    row.aside = meter(
        0, std::min(1.0, static_cast<double>(finding.count) / static_cast<double>(grid_.size())));
    row.body = finding.variants_html(grid_);
    return row;
  }

  Html finish(const Rows& rows, const Findings& findings, std::string_view noun) const {
    Html all = rows.finish(noun, "summary " + subject_);
    if (findings.refused() > 0) {
      all += left_out(concat(counted(findings.refused(), "result"), " of yet other states"),
                      "summary " + subject_);
    }
    return all;
  }

  Html causes() {
    Rows rows(1100);
    for (const auto* entry : causes_.worst_first()) {
      const auto& [key, cause] = *entry;
      Row row = row_of(key, cause);
      row.tone = cause.is_consequence ? "idle" : "failed";
      row.open = !cause.is_consequence && rows.count() < kCausesOpen;
      if (const auto own = failed_changes_.all().find(key); own != failed_changes_.all().end()) {
        const Finding& output = own->second;
        const bool alike = output.variants.size() == 1 && output.count == cause.count;
        row.body += alike ? output.variants.front().text
                          : html("<h3>Its output and changes</h3>{}", output.variants_html(grid_));
      }
      rows.add(row);
    }
    return section("causes", "Causes",
                   "What failed, on most minions first. Those in grey only follow from another.",
                   finish(rows, causes_, "cause"));
  }

  Html missing() const {
    const Minions minions = grid_.find(status_["missing"]);
    if (minions.empty()) return {};
    return section("missing", "Missing minions", "They should have answered, and have not.",
                   html("<div class='row missing'>{}</div>", grid_.names(minions, kMissingNamed)));
  }

  Html changes() {
    Rows rows(1100);
    for (const auto* entry : changes_.worst_first()) {
      Row row = row_of(entry->first, entry->second);
      row.open = std::ssize(changes_.all()) <= kCausesOpen;
      rows.add(row);
    }
    return section("changes", dry_ ? "Changes and pending changes" : "Changes",
                   "Each state with its diffs, on most minions first.",
                   finish(rows, changes_, "state"));
  }

  void add_steps(Value run, size_t depth) {
    const auto fraction = [this](Time time) {
      const auto whole = static_cast<double>(std::max<Duration>(last_.first - job_.started, 1));
      return std::clamp(static_cast<double>(time - job_.started) / whole, 0.0, 1.0);
    };
    for (const Value step : run["jobs"].items()) {
      const Job job = job_in(step);
      Time end = job.started;
      for (const Value part : jobs_with_returns(step))
        end = std::max(end, ends_[text_of(part["jid"])]);
      std::string figure = text_of(step["state"]);
      for (const std::string_view list : {"failed", "missing"}) {
        if (step[list].size() > 0)
          figure += concat(", ", with_commas(length(step[list])), " ", list);
      }
      const Html notes = excerpt(join(step["notes"].texts(), "\n"));
      std::string title;
      for (size_t i = 0; i < depth; ++i) title += "↳ ";
      steps_.add({.tone = tone_of(step["state"].text()),
                  .title = title + (step["step"].is_text() ? text_of(step["step"]) : job.jid),
                  .kind = concat(call_text(job), " on ", target_text(job)),
                  .remark = concat(job.jid, " ", join(step["notes"].texts(), "; ")),
                  .figure = figure,
                  .aside = meter(fraction(job.started), fraction(end)),
                  .body = html("{}{}", notes, grid_.names(grid_.find(step["expected"])))});
      add_steps(step, depth + 1);
    }
  }

  Html timeline() {
    if (arrivals_.empty()) return {};
    const auto middle = arrivals_.begin() + (std::ssize(arrivals_) - 1) / 2;
    std::ranges::nth_element(arrivals_, middle, {}, &Outcomes::time);
    return section("timeline", "Timeline of returns",
                   concat("Half had come after ", elapsed_text(middle->time - job_.started),
                          ". The last, from ", brief(last_.second), ", came after ",
                          elapsed_text(last_.first - job_.started), "."),
                   chart(arrivals_, job_.started));
  }

  Source& source_;
  Value status_;
  Job job_;
  std::string subject_;  // As a command is told it.
  Grid grid_;
  Findings causes_;
  Findings failed_changes_;
  Findings changes_;
  Rows results_{400};
  Rows steps_{250};
  std::vector<Outcomes> arrivals_;
  std::map<std::string, Time> ends_;   // Each job's last return,
  std::pair<Time, std::string> last_;  // and the last of all, with its minion.
  bool dry_ = false;
  bool damaged_ = false;  // In a payload. Of a large job, `status` checks only some.
};

}  // namespace

Page job_page(Source& source, const std::string& jid, bool run) {
  MapPacker arguments;
  arguments["jids"].text(jid);
  arguments["run"].boolean(run);
  std::string status;
  source.ask("status", std::move(arguments), [&](Value row) {
    if (row["state"].text() == "unknown") {
      throw Error(Error::kUnknownJob, row["notes"].texts().front());
    }
    status = row.bytes();
  });
  return JobReport(source, Value::trusted(status), run).page();
}

}  // namespace jobcache::cli::report
