#include "console/fleet_parts.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "console/finding.hpp"

namespace jobcache::cli::console {
namespace {

constexpr size_t kCasesServed = 100;

}  // namespace

std::shared_ptr<const FleetView> shown_fleet(const Source& source) {
  const std::shared_ptr<const FleetView> whole = fleet_view(source.cache);
  if (!source.is_filtered()) return whole;
  return std::make_shared<FleetView>(
      part_of(*whole, [&](const Minion& each) { return source.shows(each.name); }));
}

void add_doubts(const FleetView& fleet, Page& page) {
  if (fleet.damaged) {
    page.exit = Exit::kIncomplete;
    page.headline = "In doubt. " + page.headline;
    page.tone = "missing";
    page.proves_success = false;
    page.notes.emplace_back(
        "the store has damage, so a failure may be left out; see `jobcache verify`");
  }
  if (fleet.partial) page.exit = Exit::kUnreachable;
}

Html since(const Since& began) {
  return html("{}{}", when(began.time), began.exact ? "" : " or earlier");
}

Html conditions(const Minion& minion) {
  Html all;
  if (minion.failing) all += pill("failed", "failing");
  if (minion.silent) all += pill("missing", "silent");
  if (minion.drifted) all += pill("pending", "drifted");
  if (minion.in_doubt) all += pill("missing", "in doubt");
  if (minion.retired) all += pill("idle", "retired");
  if (!all.empty()) return all;
  return minion.is_good() ? pill("ok", "good") : pill("idle", "no highstate");
}

std::string_view tone_of(const Trouble& trouble) {
  if (trouble.by_requisite) return "idle";
  if (trouble.kind == Trouble::Kind::kFailing) return "failed";
  return trouble.kind == Trouble::Kind::kFlapping ? "changed" : "pending";
}

std::string kind_of(const Trouble& trouble) {
  return concat(state_kind(trouble.function, trouble.sls),
                trouble.subject == Trouble::Subject::kUnrendered ? ", ran no state"
                : trouble.subject == Trouble::Subject::kWithheld ? ", only the outcome is stored"
                                                                 : "",
                trouble.kind == Trouble::Kind::kWouldFail ? ", in a dry run" : "");
}

Html cause_row(const Source& source, const Cause& cause, bool open) {
  const Trouble& oldest = *cause.oldest;
  Finding finding{.key = cause.key,
                  .tone = tone_of(oldest),
                  .title = oldest.id,
                  .kind = kind_of(oldest),
                  .remark = error_line(oldest.words.error_output, oldest.words.comment)};
  const size_t read =
      source.saved ? cause.cases.size() : std::min(cause.cases.size(), kCasesServed);
  for (const auto& [minion, trouble] : std::span(cause.cases).first(read)) {
    const StateWords& words = trouble->words;
    finding.add(source, error_text(words.error_output, words.comment), {&minion->name, 1});
    finding.state_names.insert(words.names.begin(), words.names.end());
  }
  finding.count = cause.cases.size();
  finding.footer = html(
      "<p class='dim first'>First on <span class='minion'>{}</span>, {}, in job {}. {}</p>",
      source.minion_link(cause.oldest_on->name), since(oldest.since),
      source.job_link(oldest.since.jid),
      source.saved ? Html()
                   : source.link("/failures/" + hex(oldest.state), "This state on every minion"));
  return finding.row(
      source,
      html("<small>first {}</small> {}", when(oldest.since.time), counted(finding.count, "minion")),
      open);
}

List cause_list(const Source& source, std::span<const Cause> causes, std::string_view flag) {
  return {.count = causes.size(),
          .item =
              [&source, causes](size_t i) {
                return cause_row(source, causes[i],
                                 i == 0 && causes[i].oldest->kind == Trouble::Kind::kFailing);
              },
          .noun = "cause",
          .command = concat("states --", flag),
          .if_none = "None is known."};
}

Html minion_row(const Source& source, const Minion& minion) {
  const std::optional<Since>& began = minion.failing  ? minion.failing
                                      : minion.silent ? minion.silent
                                                      : minion.drifted;
  const bool troubled = began && !minion.troubles.empty() && (minion.failing || minion.drifted);
  return html(
      "<tr id='m{}'><td class='minion'>{}</td><td>{}</td><td>{}</td><td>{}</td><td class='words "
      "dim'>{}</td></tr>\n",
      hex(hash(minion.name)), source.minion_link(minion.name), conditions(minion),
      began ? since(*began) : "", minion.last_seen ? when(*minion.last_seen) : "never",
      troubled                             ? brief(minion.troubles.front().id)
      : minion.silent && minion.missed > 0 ? "missed " + counted(minion.missed, "job")
                                           : "");
}

List minion_list(const Source& source, std::span<const Minion* const> minions) {
  return {.count = minions.size(),
          .item = [&source, minions](size_t i) { return minion_row(source, *minions[i]); },
          .noun = "minion",
          .command = "minions",
          .headings = "Minion,Condition,Began,Last seen,Why",
          .if_none = "None is known."};
}

}  // namespace jobcache::cli::console
