// The fleet now: who fails, who is silent, who has drifted, and how the last day went.
#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/units.hpp"
#include "console/chart.hpp"
#include "console/finding.hpp"
#include "console/fleet_parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kFew = 6;

struct Share {
  std::string_view name;
  std::string_view tone;
  size_t count = 0;
};

void set_headline(std::span<const Share> troubles, const FleetView& fleet, Page& page) {
  std::vector<std::string> parts;
  for (const auto& [name, tone, count] : troubles) {
    if (count == 0) continue;
    if (parts.empty()) page.tone = tone;
    parts.push_back(concat(with_commas(count), " ", name));
  }
  const size_t unknown = fleet.minions.size() - fleet.good.size();
  const std::string all = counted(fleet.minions.size(), "minion");
  if (!parts.empty()) {
    page.headline = concat(all, ": ", join(parts, ", "));
  } else if (unknown > 0) {
    page.headline = concat(all, ": ", with_commas(unknown), " without a highstate");
  } else if (fleet.minions.empty()) {
    page.headline = "No minion is known";
  } else {
    page.headline = all + ", all good";
    page.tone = "ok";
  }
}

Html outcomes(const Source& source, const FleetView& fleet) {
  if (source.is_filtered() || fleet.partial) return {};
  // From a whole hour, so that the page changes only when the fleet does.
  const Time begin = (system_time() / kHour - 47) * kHour;
  std::vector<Bar> bars;
  for (const Outcomes& each : outcomes_over_time(source.cache, begin)) {
    bars.push_back({each.start, each.failed, each.missing, each.succeeded});
  }
  return section("outcomes", "Outcomes over time",
                 "State runs of the last two days, as far as their jobs are kept.",
                 bars.empty() ? none("There were none.") : chart(bars));
}

Html silent(const Source& source, const FleetView& fleet) {
  const auto row = [&](size_t index) {
    const Minion& minion = *fleet.silent[index];
    return html("<tr><td class='minion'>{}</td><td>{}</td><td class='number'>{}</td></tr>\n",
                source.minion_link(minion.name),
                minion.last_seen ? when(*minion.last_seen) : "never", with_commas(minion.missed));
  };
  const List list{fleet.silent.size(),
                  row,
                  "silent minion",
                  "minions --silent",
                  "Minion,Last seen,#Jobs missed",
                  "None is known."};
  return section("silent", "Silent minions", "They have stopped answering.",
                 first_few(source, list, kFew, "/minions" + source.url_with("show", "silent")));
}

Html causes(const Source& source, std::span<const Cause> all, std::string_view flag) {
  return first_few(source, cause_list(source, all, flag), kFew,
                   "/failures" + source.url_with("show", flag));
}

// It reads each minion's last runs, which is too much for a page that is drawn every second.
Html slowest(const Source& source, const FleetView& fleet) {
  Gaps gaps;
  const std::vector<SlowState> states = slowest_states(source.cache, fleet, 0, gaps);
  const auto row = [&](size_t index) {
    const SlowState& state = states[index];
    return html(
        "<tr><td class='words'><b>{}</b> <span class='dim'>{}</span></td><td "
        "class='number'>{}</td><td class='number'>{} ms</td></tr>\n",
        brief(state.example.id), brief(state_kind(state.example.function, state.example.sls)),
        with_commas(state.minions.size()),
        with_commas(std::llround(std::min(state.milliseconds, 1e15))));
  };
  return section("slowest", "Slowest states", "By their median over each minion's last runs.",
                 paged(source, {std::min(states.size(), kFew), row, "state", "states --slowest",
                                "State,#Minions,#Median"}));
}

// A saved page also holds what the console has on other pages.
Html every_minion(const Source& source, const FleetView& fleet) {
  std::vector<const Minion*> minions;
  for (const auto& minion : fleet.minions) minions.push_back(minion.get());
  std::stable_partition(minions.begin(), minions.end(),
                        [](const Minion* each) { return !each->is_good(); });
  List list = minion_list(source, minions);
  list.saved_bytes = 1'500'000;
  return section("minions", "Minions", "Those in trouble first.", paged(source, list));
}

Page fleet_now(const Source& source, const Visit&) {
  return fleet_page(source, *shown_fleet(source));
}

const Registered<Screen> kFleetScreen({"/", served<fleet_now>});

}  // namespace

Page fleet_page(const Source& source, const FleetView& fleet) {
  const Share shares[] = {{"failing", "failed", fleet.failing.size()},
                          {"silent", "missing", fleet.silent.size()},
                          {"drifted", "pending", fleet.drifted.size()},
                          {"good", "ok", fleet.good.size()}};
  Page page{
      .subject = source.is_filtered() ? "Part of the fleet" : "The fleet",
      .about = "By each minion's newest runs. A minion can be in more than one kind of trouble."};
  set_headline(std::span(shares).first(3), fleet, page);
  add_doubts(fleet, page);
  for (const auto& [name, tone, count] : shares) {
    page.tiles += tile(source, tone, count, name,
                       source.saved ? concat("#", name == "good" ? "minions" : name)
                                    : "/minions" + source.url_with("show", name));
  }
  page.sections = html(
      "{}{}<div class='columns'>{}{}</div>{}", outcomes(source, fleet),
      section("failing", "Failing states", "By cause. Those in grey only follow from another.",
              causes(source, fleet.failing_states, "failing")),
      silent(source, fleet),
      section("drifted", "Drift",
              "States that a dry run would change. Those that would fail are above.",
              causes(source, fleet.pending_states, "pending")),
      fleet.flapping_states.empty()
          ? Html()
          : section("flapping", "Flapping states", "They changed in each of their last three runs.",
                    causes(source, fleet.flapping_states, "flapping")));
  if (source.saved)
    page.sections += html("{}{}", slowest(source, fleet), every_minion(source, fleet));
  return page;
}

}  // namespace jobcache::cli::console
