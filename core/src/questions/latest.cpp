#include <algorithm>
#include <jobcache/questions.hpp>

#include "fleet/condition.hpp"
#include "fleet/current.hpp"
#include "questions/damage.hpp"
#include "questions/filter.hpp"

namespace jobcache {

Latest latest(Cache& cache, const LatestQuery& query) {
  Core& core = cache.core();
  CurrentRecords records(core, {});
  records.update();
  const Doubts doubts = records.partial() ? Doubts() : read_doubts(core.storage);
  Latest found{.partial = records.partial(), .damaged = records.lost_records()};
  const Time now = core.now();
  for (const std::string& minion : records.minions()) {
    MinionRecord record = *records.record(minion, RecordParts::kCondition);
    const auto last = std::ranges::find_if(record.answers, [&query](const Return& answer) {
      return (!query.highstate || answer.kind == RunKind::kHighstate) &&
             functions_pass(answer.functions, query.functions, query.all);
    });
    if (is_retired(record)) continue;
    const Time newest = last == record.answers.end() ? record.last_seen() : last->time;
    found.damaged = found.damaged || newest < record.lost || newest <= records.damaged_until() ||
                    doubts.cover_newest(minion, newest);
    if (last == record.answers.end()) continue;
    if (query.failed && last->succeeded) continue;
    if (query.older_than && now - last->time <= *query.older_than) continue;
    found.returns.push_back(std::move(*last));
  }
  return found;
}

}  // namespace jobcache
