// The list of minions, and one minion: what fails and since when, its runs, and how the latest
// differs from its last good one.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "base/value.hpp"
#include "console/finding.hpp"
#include "console/fleet_parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kRunsOnAPage = 20;

Page minions_page(const Source& source, const Visit&) {
  const Html choices = tabs(source, "show", {"all", "failing", "silent", "drifted", "good"});
  const std::string_view show = source["show"];
  const auto fleet = shown_fleet(source);
  const bool all = show.empty() || show == "all";
  List list = minion_list(source, show == "failing"   ? fleet->failing
                                  : show == "silent"  ? fleet->silent
                                  : show == "drifted" ? fleet->drifted
                                                      : fleet->good);
  if (all) {
    list.count = fleet->minions.size();
    list.item = [&](size_t index) { return minion_row(source, *fleet->minions[index]); };
  }
  Page page{.subject = "Minions",
            .headline = counted(list.count, all ? "minion" : concat(show, " minion"))};
  add_doubts(*fleet, page);
  page.sections = html("<section id='minions'>{}{}</section>", choices, paged(source, list));
  return page;
}

Html trouble_row(const Source& source, const Trouble& trouble) {
  Finding finding{.key = trouble.state + static_cast<uint64_t>(trouble.kind),
                  .tone = tone_of(trouble),
                  .title = trouble.id,
                  .kind = kind_of(trouble),
                  .remark = error_line(trouble.words.error_output, trouble.words.comment),
                  .state_names = {trouble.words.names.begin(), trouble.words.names.end()}};
  finding.footer = html(
      "{}<p class='dim'>{} in a row, from job {} to job {}. {}</p>",
      error_text(trouble.words.error_output, trouble.words.comment), counted(trouble.runs, "run"),
      source.job_link(trouble.since.jid), source.job_link(trouble.last_jid),
      source.link("/failures/" + hex(trouble.state), "This state on every minion"));
  return finding.row(source, html("began {}", since(trouble.since)), finding.tone == "failed");
}

Html run_row(const Source& source, const Return& run) {
  const auto number = [](std::string_view tone, int64_t count) {
    return count == 0 ? html("<td></td>")
                      : html("<td class='number toned {}'>{}</td>", tone, with_commas(count));
  };
  return html(
      "<tr><td>{}</td><td>{}</td><td class='words'>{} <span "
      "class='dim'>{}</span></td><td>{}</td>{}{}{}{}</tr>\n",
      when(run.time), run.succeeded ? pill("ok", "succeeded") : pill("failed", "failed"),
      brief(join(run.functions, ",")), run.kind == RunKind::kHighstate ? "highstate" : "",
      source.job_link(run.jid, run.minion), number("failed", run.states.failed),
      number("changed", run.states.changed), number("pending", run.states.pending),
      number("idle", run.states.ok));
}

Html runs(const Source& source, const std::string& minion) {
  const HistoryPage history =
      state_runs(source.cache, minion, kRunsOnAPage, std::string(source["cursor"]));
  Html rows;
  for (const Return& run : history.runs) rows += run_row(source, run);
  rows = rows.empty()
             ? none("None is known.")
             : table("When,Outcome,Function,Job,#Failed,#Changed,#Pending,#Unchanged", rows);
  if (history.more) {
    rows += html("<p class='pager'><span></span>{}</p>",
                 source.link(source.url_with("cursor", history.runs.back().jid), "Older"));
  }
  return section("runs", "State runs", "Newest first.", rows);
}

Html difference_row(const StateDifference& each) {
  const StateEnding& state = each.after ? *each.after : *each.before;
  const auto ending = [](const std::optional<StateEnding>& end, std::string_view if_none) {
    return end ? pill(end->result, end->result) : html("<span class='dim'>{}</span>", if_none);
  };
  return html(
      "<tr><td><b>{}</b> <span class='dim'>{}</span></td><td>{}</td><td>{}</td><td class='words "
      "dim'>{}</td></tr>\n",
      brief(state.id), brief(state.name == state.id ? "" : state.name),
      ending(each.before, "not there"),
      ending(each.after, each.kind == StateDifference::Kind::kNotRun ? "not run" : "gone"),
      error_line(Value::trusted(state.changes)["stderr"].text(), state.comment));
}

Html difference(const Source& source, const Minion& minion) {
  if (!minion.highstate || !minion.good_highstate || minion.highstate->succeeded) return {};
  const auto& ran = minion.highstate->states;
  if (ran.ok + ran.changed + ran.failed + ran.pending == 0) return {};  // It did not render.
  const RunDifference found = diff(source.cache, minion.name);
  const List states{found.states.size(),
                    [&](size_t i) { return difference_row(found.states[i]); },
                    "difference",
                    "",
                    "State,Then,Now,It said",
                    "Each state ended as it did then."};
  return section("difference", "Since its last good highstate",
                 "The states that ended otherwise in its latest one.",
                 found.obstacle.empty()
                     ? html("<p class='dim aside'>The good one was job {}.</p>{}",
                            source.job_link(found.jids.front()), paged(source, states))
                     : html("<p class='none note'>{}.</p>", with_code(found.obstacle)));
}

Page minion_page(const Source& source, const Visit& visit) {
  const std::string name(value_in(visit.names, "minion"));
  const auto fleet = fleet_view(source.cache);
  const Minion* minion = fleet->find(name);
  if (minion == nullptr) {
    throw Error(Error::kUnknownJob,
                concat("no minion ", in_quotes(name), " is known; see the list of minions"));
  }
  Page page{.subject = "Minion", .headline = brief(name), .filters_minions = false};
  page.tone = minion->failing     ? "failed"
              : minion->silent    ? "missing"
              : minion->drifted   ? "pending"
              : minion->is_good() ? "ok"
                                  : "idle";
  page.about =
      html("{} {}", conditions(*minion),
           minion->last_seen ? html("Last seen {}.", when(*minion->last_seen)) : "Never seen.");
  if (minion->usual_interval)
    page.about += concat(" It runs about every ", duration_text(*minion->usual_interval), ".");
  if (minion->missed > 0)
    page.about += concat(" It has missed ", counted(minion->missed, "job"), ".");
  page.about += html(" {}", source.link("/jobs?minion=" + url_encoded(name), "Its jobs"));
  add_doubts(*fleet, page);

  const List troubles{minion->troubles.size(),
                      [&](size_t i) { return trouble_row(source, minion->troubles[i]); },
                      "state",
                      "",
                      "",
                      "No state is known to fail, to flap or to have drifted."};
  page.sections +=
      section("troubles", "States", "Causes come before the states that required them.",
              paged(source, troubles));
  page.sections += difference(source, *minion);
  page.sections += runs(source, name);
  return page;
}

const Registered<Screen> kMinionsScreen({"/minions", served<minions_page>});
const Registered<Screen> kMinionScreen({"/minions/{minion}", served<minion_page>});

}  // namespace
}  // namespace jobcache::cli::console
