// Failures by cause, and one state across the fleet.
#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "console/finding.hpp"
#include "console/fleet_parts.hpp"

namespace jobcache::cli::console {
namespace {

Page causes_page(const Source& source, const Visit&) {
  const Html choices = tabs(source, "show", {"failing", "pending", "flapping"});
  const std::string_view show = source["show"].empty() ? "failing" : source["show"];
  const auto fleet = shown_fleet(source);
  const std::vector<Cause>& causes = show == "failing"   ? fleet->failing_states
                                     : show == "pending" ? fleet->pending_states
                                                         : fleet->flapping_states;
  const auto roots =
      std::ranges::count_if(causes, [](const Cause& cause) { return !cause.oldest->by_requisite; });
  Page page{.subject = "States by cause",
            .headline = causes.empty() ? concat("No state is known to be ", show)
                        : show == "failing"
                            ? counted(std::max<int64_t>(roots, 1), "cause") + " of failure"
                            : counted(causes.size(), concat(show, " state")),
            .tone = causes.empty() ? "idle" : tone_of(*causes.front().oldest),
            .about = "Root causes first, then those on most minions."};
  add_doubts(*fleet, page);
  page.sections = html("<section id='causes'>{}{}</section>", choices,
                       paged(source, cause_list(source, causes, show), 25));
  return page;
}

Html case_row(const Source& source, const Cause::Case& each) {
  constexpr std::string_view kKinds[] = {"failing", "would fail", "pending", "flapping"};
  const Trouble& trouble = *each.trouble;
  return html(
      "<tr><td>{}</td><td>{}</td><td>{}</td><td class='number'>{}</td><td>{}</td>"
      "<td class='words dim'>{}</td></tr>\n",
      source.minion_link(each.minion->name),
      pill(tone_of(trouble), kKinds[static_cast<int>(trouble.kind)]), since(trouble.since),
      with_commas(trouble.runs), source.job_link(trouble.last_jid, each.minion->name),
      error_line(trouble.words.error_output, trouble.words.comment));
}

Page state_page(const Source& source, const Visit& visit) {
  const auto fleet = shown_fleet(source);
  const std::string state(value_in(visit.names, "state"));
  const std::vector<const Cause*> causes =
      fleet->causes_of(std::strtoull(state.c_str(), nullptr, 16));
  Page page{.subject = "One state across the fleet",
            .headline = "No minion has trouble with it now"};
  if (!causes.empty()) {
    const Trouble& first = *causes.front()->oldest;
    page.headline = brief(first.id);
    page.tone = tone_of(first);
    page.about = brief(state_kind(first.function, first.sls));
    size_t cases = 0;
    for (const Cause* cause : causes) cases += cause->cases.size();
    const auto row = [&](size_t index) {
      auto cause = causes.begin();
      for (; index >= (*cause)->cases.size(); ++cause) index -= (*cause)->cases.size();
      return case_row(source, (*cause)->cases[index]);
    };
    const List by_cause{causes.size(),
                        [&](size_t i) { return cause_row(source, *causes[i], i < 3); }, "cause"};
    page.sections += section("causes", "Causes", "Minions whose errors are alike.",
                             first_few(source, by_cause, 10, "#minions"));
    page.sections += section(
        "minions", "Minions", "Each with its own error.",
        paged(source, {cases, row, "case", "", "Minion,Result,Began,#Runs,Last job,It said"}));
  }
  add_doubts(*fleet, page);
  return page;
}

const Registered<Screen> kCausesScreen({"/failures", served<causes_page>});
const Registered<Screen> kStateScreen({"/failures/{state}", served<state_page>});

}  // namespace
}  // namespace jobcache::cli::console
