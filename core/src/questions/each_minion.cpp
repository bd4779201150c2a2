#include "questions/each_minion.hpp"

#include "base/text.hpp"
#include "fleet/condition.hpp"

namespace jobcache {

Gaps for_each_minion(Core& core, std::vector<std::string> globs, WhichMinions wanted,
                     const std::function<void(Minion&)>& each) {
  CurrentRecords records(core, std::move(globs));
  records.update();
  const Time now = core.now();
  const Doubts doubts = records.partial() ? Doubts() : read_doubts(core.storage);
  Gaps gaps{records.partial(),
            records.lost_records() || (records.sealed().empty() && records.damaged_until() >= 0)};
  const bool passes_over =
      wanted == WhichMinions::kTroubled && doubts.empty() && records.damaged_until() == INT64_MIN;
  for (const auto& [name, fact] : records.sealed()) {
    if (passes_over && is_untroubled(fact)) continue;
    const MinionRecord record = record_of(fact, RecordParts::kCondition);
    Minion minion = minion_of(name, record, core.options, records.heard_until(record, now));
    if (minion.retired) continue;
    gaps.damaged = gaps.damaged || minion.in_doubt || may_lack_a_run(minion, records, doubts);
    each(minion);
  }
  return gaps;
}

std::string unknown_minion_text(std::string_view name) {
  return concat(in_quotes(name), " is an unknown minion; `jobcache minions` lists them");
}

bool may_lack_a_run(const Minion& minion, const CurrentRecords& records, const Doubts& doubts) {
  const Time newest = minion.highstate ? minion.highstate->time : minion.last_seen.value_or(0);
  return newest <= records.damaged_until() || doubts.cover_newest(minion.name, newest);
}

}  // namespace jobcache
