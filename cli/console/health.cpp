// The store's health: what it holds, what waits for it and for the mirrors, and the follower's lag.
#include <jobcache/upkeep.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "console/parts.hpp"

namespace jobcache::cli::console {
namespace {

constexpr Duration kLagOfNote = 3 * kMinute;  // Upkeep comes once a minute.

Html spool_row(const SpoolStats& spool) {
  const Html state = !spool.outage.empty() ? pill("failed", "down")
                     : spool.rejected > 0  ? pill("failed", "refusing")
                     : spool.facts > 0     ? pill("missing", "behind")
                                           : pill("ok", "up to date");
  return html(
      "<tr><td class='words'><code>{}</code> <span class='dim'>{}</span></td><td>{}</td><td>{}</td>"
      "<td class='number'>{}</td><td class='number'>{}</td><td class='number'>{}</td><td "
      "class='number'>{}</td><td>{}</td></tr>\n",
      spool.store, spool.outage, spool.mirror ? "mirror" : "store", state, with_commas(spool.facts),
      size_text(spool.bytes), spool.age ? duration_text(*spool.age) : "",
      with_commas(spool.rejected), spool.has_shipper ? "running" : "none");
}

Html figure_tiles(const Source& source, const Stats& figures, Duration lag) {
  return html("{}{}{}{}<div><b>{}</b>stored</div><div class='{}'><b>{}</b>follower's lag</div>",
              tile(source, "", figures.jobs, "jobs", ""),
              tile(source, "", figures.returns, "returns", ""),
              tile(source, "", figures.events, "events", ""),
              tile(source, "failed", figures.conflicts, "conflicts", ""),
              size_text(figures.backend_bytes.value_or(figures.stored_bytes)),
              lag > kLagOfNote ? "missing" : "", duration_text(lag / kSecond * kSecond));
}

Page health_page(const Source& source, const Visit&) {
  const Stats figures = stats(source.cache);
  const Duration lag = figures.partial ? 0 : follower_lag(source.cache);
  Page page{.subject = "The store",
            .headline = "The store answers, and nothing waits",
            .tone = "ok",
            .about = "The spools are those of this master.",
            .filters_minions = false};
  const auto trouble = [&page](std::string_view tone, std::string headline) {
    if (page.tone == "failed") return;
    page.tone = tone;
    page.headline = std::move(headline);
  };
  if (lag > kLagOfNote) trouble("missing", "The follower is behind, so alerts are late");
  Html spools;
  for (const SpoolStats& spool : figures.spools) {
    spools += spool_row(spool);
    const std::string_view what = spool.mirror ? "A mirror" : "The store";
    if (spool.facts > 0) trouble("missing", "Writes wait in a spool");
    if (spool.rejected > 0) trouble("failed", concat(what, " has refused writes"));
    if (!spool.outage.empty()) trouble("failed", concat(what, " is down"));
  }
  if (figures.partial) page.exit = Exit::kUnreachable;
  if (figures.policies_differ)
    page.notes.emplace_back("the masters' retention settings differ; see `jobcache stats`");
  if (!figures.partial) page.tiles = figure_tiles(source, figures, lag);
  page.sections += section(
      "spools", "Spools and mirrors", "Writes wait here while their store or mirror is away.",
      spools.empty()
          ? none("There is no spool. Start the server with the master's configuration to see them.")
          : table("For,Role,State,#Waiting,#Size,#Oldest,#Refused,Shipper", spools));
  Html functions;
  for (const FunctionStats& each : figures.functions) {
    functions += html(
        "<tr><td class='words'>{}</td><td class='number'>{}</td><td class='number'>{}</td><td "
        "class='number'>{}</td></tr>\n",
        brief(each.function), with_commas(each.jobs), with_commas(each.returns),
        size_text(each.size));
  }
  if (!functions.empty()) {
    page.sections += section("room", "What takes the room", "The largest functions.",
                             table("Function,#Jobs,#Returns,#Size", functions));
  }
  return page;
}

const Registered<Screen> kHealthScreen({"/health", served<health_page>});

}  // namespace
}  // namespace jobcache::cli::console
