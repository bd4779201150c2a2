// The fleet's page, from `minions`, `states` and `jobs`.
#include <algorithm>
#include <set>

#include "print/jobs.hpp"
#include "report/chart.hpp"
#include "report/grid.hpp"
#include "report/parts.hpp"
#include "report/report.hpp"

namespace jobcache::cli::report {
namespace {

constexpr int64_t kJobsCharted = 100'000;

std::string ago(Value time) { return age_text(time_of(time)) + " ago"; }

std::string detail_of(Value minion) {
  const Value highstate = minion["highstate"];
  std::string text = highstate["jid"]
                         ? concat("highstate ", is_true(highstate["succeeded"]) ? "ok " : "failed ",
                                  ago(highstate["time"]))
                         : "no highstate";
  const auto add = [&text](Value count, std::string_view what) {
    if (count.integer() > 0) text += concat(", ", count_of(count), what);
  };
  add(highstate["states"]["failed"], " failed");
  add(highstate["states"]["changed"], " changed");
  add(minion["pending"], " pending");
  add(minion["missed"], " missed");
  return text +
         (minion["last_seen"].is_text() ? ", seen " + ago(minion["last_seen"]) : ", never seen");
}

class FleetReport {
 public:
  FleetReport(Source& source, Value silent_after) : source_(source) {
    MapPacker arguments;
    arguments["silent_after"].value(silent_after);
    source.ask("minions", std::move(arguments),
               [&](Value row) { minions_.emplace_back(row.bytes()); });
    // A state may have failed in a run of some states, after a good highstate.
    std::set<std::string> with_failed_state;
    each_state("failing", [&](Value row) {
      for (const Value name : row["minions"].items()) with_failed_state.emplace(name.text());
      failing_states_.emplace_back(row.bytes());
    });
    const auto is_failing = [&](Value row) {
      return row["failing_since"].is_text() || with_failed_state.contains(text_of(row["minion"]));
    };
    failing_ = names_if(is_failing);
    silent_ = names_if([](Value row) { return is_true(row["silent"]); });
    drifted_ = names_if([](Value row) { return row["pending"].integer() > 0; });
    unknown_ = names_if([](Value row) { return !row["highstate"]["jid"]; });
    grid_.add_group("failed", "Failing and silent",
                    names_if([&](Value row) { return is_failing(row) && is_true(row["silent"]); }));
    grid_.add_group("failed", "Failing", failing_);
    grid_.add_group("missing", "Silent", silent_);
    grid_.add_group("pending", "Drifted", drifted_);
    grid_.add_group("idle", "No highstate", unknown_);
    const int64_t troubled = grid_.size();
    grid_.add_group("changed", "Good, after changes", names_if([](Value row) {
                      return row["highstate"]["states"]["changed"].integer() > 0;
                    }));
    grid_.add_group("ok", "Good", names_if([](Value) { return true; }));
    good_ = grid_.size() - troubled;
    for (const std::string& bytes : minions_) {
      const Value row = Value::trusted(bytes);
      grid_.describe(row["minion"].text(), detail_of(row));
    }
  }

  Page page() {
    Page page{.subject = "The fleet",
              .about = html("By each minion's newest runs, at {} UTC", minute_text(system_time()))};
    page.tiles = html("{}{}{}{}{}", tile("failed", std::ssize(failing_), "failing", "failing"),
                      tile("missing", std::ssize(silent_), "silent", "silent"),
                      tile("pending", std::ssize(drifted_), "drifted", "drift"),
                      tile("idle", std::ssize(unknown_), "no highstate", "minions"),
                      tile("ok", good_, "good", "minions"));
    page.sections += html("<div class='columns'>{}{}</div>", failing(), outcomes());
    page.sections += html("<div class='columns'>{}{}</div>", silent(), drift());
    page.sections += grid_.draw("minions");
    page.sections += html("<div class='columns'>{}{}</div>", slowest(), flapping());
    set_verdict(page);
    return page;
  }

 private:
  std::vector<std::string> names_if(const std::function<bool(Value)>& test) const {
    std::vector<std::string> names;
    for (const std::string& bytes : minions_) {
      const Value row = Value::trusted(bytes);
      if (test(row)) names.push_back(text_of(row["minion"]));
    }
    return names;
  }

  void each_state(std::string_view which, const Call::EachRow& each) {
    MapPacker arguments;
    arguments[which].boolean(true);
    source_.ask("states", std::move(arguments), each);
  }

  void set_verdict(Page& page) const {
    std::vector<std::string> troubles;
    const auto add = [&](const auto& minions, std::string_view what, std::string_view tone) {
      if (minions.empty()) return;
      if (troubles.empty()) page.tone = tone;
      troubles.push_back(concat(with_commas(std::ssize(minions)), what));
    };
    add(failing_, " failing", "failed");
    add(silent_, " silent", "missing");
    add(drifted_, " drifted", "pending");
    if (troubles.empty()) add(unknown_, " without a highstate", "idle");
    if (troubles.empty()) page.tone = good_ > 0 ? "ok" : "idle";
    const std::string all = counted(grid_.size(), "minion");
    page.verdict = !troubles.empty() ? concat(all, ": ", join(troubles, ", "))
                   : good_ > 0       ? all + ", all good"
                                     : "No minion has answered yet";
    if (source_.exit() == kFine) return;
    page.verdict =
        concat("In doubt: the store has damage", troubles.empty() ? "" : ". " + page.verdict);
    page.tone = "missing";
    page.proves_success = false;
  }

  Row state_row(Value state, std::string_view tone) const {
    Row row{.tone = tone,
            .title = text_of(state["id"]),
            .kind = concat(state["function"].text(), state["sls"].text().empty() ? "" : " in ",
                           state["sls"].text()),
            .remark = text_of(state["comment"]),
            .figure = counted(state["count"].integer_or(0), "minion"),
            .body = grid_.names(grid_.find(state["minions"]))};
    if (!state["since"]) return row;
    row.aside = "for " + age_text(time_of(state["since"]));
    row.body += html("{}<p class='dim'>Since {}, in job <code>{}</code>; up to {} in a row.</p>",
                     excerpt(row.remark), minute_text(time_of(state["since"])),
                     brief(state["jid"].text()), counted(state["runs"].integer_or(0), "run"));
    return row;
  }

  Html failing() const {
    Rows rows(1000);
    Minions unexplained;
    for (const std::string& minion : names_if([](Value row) {
           return row["highstate"]["succeeded"].boolean() == false &&
                  row["highstate"]["states"]["failed"].integer() == 0;
         })) {
      unexplained.push_back(grid_.find(minion).value_or(0));
    }
    if (!unexplained.empty()) {
      rows.add({.tone = "failed",
                .title = "The highstate failed as a whole",
                .remark = "It names no failed state, as when the states do not render.",
                .figure = counted(std::ssize(unexplained), "minion"),
                .body = grid_.names(unexplained)});
    }
    for (const std::string& state : failing_states_)
      rows.add(state_row(Value::trusted(state), "failed"));
    return section("failing", "Failing states", "They failed when they last ran.",
                   rows.finish("state", "states --failing", "None is known."));
  }

  Html silent() const {
    std::multimap<Time, Value> longest_first;
    for (const std::string& bytes : minions_) {
      const Value row = Value::trusted(bytes);
      if (is_true(row["silent"])) longest_first.emplace(time_of(row["last_seen"]), row);
    }
    Rows rows(400, 1000);
    for (const auto& [seen, row] : longest_first) {
      rows.add({.tone = "missing",
                .title = text_of(row["minion"]),
                .remark = "Missed " + counted(row["missed"].integer_or(0), "job"),
                .figure = seen > 0 ? "seen " + ago(row["last_seen"]) : "never seen",
                .aside = seen > 0 ? minute_text(seen) : ""});
    }
    return section("silent", "Silent minions", "They have stopped answering.",
                   rows.finish("minion", "minions --silent", "None is known."));
  }

  Html drift() {
    Rows rows(600);
    each_state("pending", [&](Value state) { rows.add(state_row(state, "pending")); });
    return section(
        "drift", "Drift", "States that a dry run would change, and that have not run since.",
        rows.finish("state", "states --pending", "None is known. Only a dry run can tell."));
  }

  Html flapping() {
    Rows rows(600);
    each_state("flapping", [&](Value state) { rows.add(state_row(state, "changed")); });
    return section("flapping", "Flapping states", "They changed in each of their last three runs.",
                   rows.finish("state", "states --flapping", "None is known."));
  }

  Html slowest() {
    Rows rows(200);
    double longest = 0.001;
    each_state("slowest", [&](Value state) {
      const double duration = state["duration"].number().value_or(0);
      longest = std::max(longest, duration);
      Row row = state_row(state, "idle");
      row.remark = "On " + std::exchange(row.figure, milliseconds_text(state["duration"]));
      row.aside = meter(0, duration / longest);
      rows.add(row);
    });
    return section("slowest", "Slowest states", "By their median over each minion's last runs.",
                   rows.finish("state", "states --slowest", "No state has been timed."));
  }

  Html outcomes() {
    MapPacker arguments;
    arguments["function"].texts(
        std::vector<std::string>{"state.apply", "state.highstate", "state.sls"});
    arguments["limit"].integer(kJobsCharted);
    std::vector<Outcomes> jobs;
    source_.ask("jobs", std::move(arguments), [&](Value job) {
      const Value counts = job["counts"];
      jobs.push_back({time_of(job["started"]), counts["failed"].integer_or(0),
                      counts["missing"].integer_or(0), counts["succeeded"].integer_or(0)});
    });
    Html body = chart(jobs);
    if (std::ssize(jobs) == kJobsCharted) {
      body += left_out(concat("jobs before the newest ", with_commas(kJobsCharted)), "jobs");
    }
    return section("outcomes", "Outcomes over time",
                   "Minions' state runs, dry ones too, by the start of their job.", body);
  }

  Source& source_;
  std::vector<std::string> minions_;  // Rows, as are the next.
  std::vector<std::string> failing_states_;
  std::vector<std::string> failing_;  // Names.
  std::vector<std::string> silent_;
  std::vector<std::string> drifted_;
  std::vector<std::string> unknown_;
  int64_t good_ = 0;
  Grid grid_;
};

}  // namespace

Page fleet_page(Source& source, Value silent_after) {
  return FleetReport(source, silent_after).page();
}

}  // namespace jobcache::cli::report
