#include "facts/stand_in.hpp"

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"

namespace jobcache {

std::optional<Fact> stand_in_for(const Fact& fact, std::string_view why) {
  if (fact.space != Space::kJobs || !intact(fact, false)) return std::nullopt;
  const Stamp just_after{fact.time + 1, fact.master};
  if (fact.kind == Kind::kRoster) {
    const std::string name = concat("[jobcache: a list of minions is not stored: ", why, "]");
    return roster_fact(fact.job, {.dropped = {name}}, just_after);
  }
  if (fact.kind != Kind::kReturn) return std::nullopt;

  Return summary = return_of(without_payload(fact));
  summary.withheld = Withheld::kTooLarge;
  MapPacker marker;
  marker["id"].text(summary.minion);
  marker["jid"].text(summary.jid);
  if (summary.functions.size() == 1) marker["fun"].text(summary.functions[0]);
  marker["retcode"].integer(summary.retcode);
  marker["success"].boolean(summary.succeeded);
  marker["return"].string(concat("[jobcache: not stored: ", why, "]"));
  return return_fact(summary, marker.take(), fact.digest, just_after);
}

}  // namespace jobcache
