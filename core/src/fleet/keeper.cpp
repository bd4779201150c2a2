#include "fleet/keeper.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "fleet/changes.hpp"
#include "fleet/follower.hpp"
#include "fleet/last_states.hpp"
#include "fleet/news.hpp"
#include "fleet/notes.hpp"
#include "storage/records.hpp"

namespace jobcache {

std::vector<NewsKeeper::Run> NewsKeeper::highstates_in(const JobRecord& job) {
  std::vector<Run> runs;
  for (const Return& run : job.returns) {
    if (can_be_listed(run) || needs_judging(run)) runs.push_back({run.minion, run.time});
  }
  return runs;
}

std::vector<std::string> NewsKeeper::save(std::span<const std::string> jids,
                                          std::span<const Run> highstates) {
  write_held();
  std::vector<std::string> staying;
  try {
    fold_jobs(core_, jids);
  } catch (const Error&) {
    // A store that is too full to take the records must still get room back.
    staying = park(jids);
  }
  note_states(jids, highstates);
  return staying;
}

// The newest job goes first, so that older ones have nothing more to tell.
std::vector<std::string> NewsKeeper::park(std::span<const std::string> jids) {
  std::map<std::string, MinionRecord> records;
  std::vector<std::string> changed;
  std::vector<std::string> with_news;
  for (size_t at = jids.size(); at-- > 0;) {
    News news(core_, step_of_jobs(core_.storage, jids.subspan(at, 1)));
    std::vector<std::string> unread = news.minions();
    std::erase_if(unread, [&](const auto& minion) { return !records.try_emplace(minion).second; });
    const Facts stored = unread.empty() ? Facts() : read_records(core_.storage, unread);
    for (const Fact& fact : stored.facts) {
      if (std::ranges::binary_search(unread, fact.key)) records[fact.key] = record_of(fact);
    }
    for (const std::string& minion : news.minions()) {
      MinionRecord& record = records[minion];
      const std::string before = packed(record);
      news.fold(minion, record);
      if (packed(record) == before) continue;
      changed.push_back(minion);
      with_news.push_back(jids[at]);
    }
    if (news.partial() || stored.partial) throw store_is_down();
  }
  sort_distinct(changed);
  std::vector<Fact> parked;
  parked.reserve(changed.size());
  for (const std::string& minion : changed) {
    parked.push_back(parked_fact(minion, records[minion], core_.now()));
  }
  sort_distinct(with_news);
  if (read_follower_note(core_.storage).caught_up == 0) {
    held_.insert(held_.end(), parked.begin(), parked.end());
    write_held();
    return {};
  }
  // A parked record shows only where the minion ended up, and a mirror must be told each change.
  if (!has_listener(core_) && try_to_write(parked)) return {};
  return with_news;
}

void NewsKeeper::write_held() {
  if (try_to_write(held_)) held_.clear();
}

void NewsKeeper::note_states(std::span<const std::string> jids, std::span<const Run> highstates) {
  std::vector<std::string> minions;
  for (const Run& run : highstates) {
    if (run.time >= listed_[run.minion]) minions.push_back(run.minion);
  }
  if (minions.empty()) return;
  sort_distinct(minions);
  std::vector<Return> going;
  for (const Fact& fact : read_records(core_.storage, minions).facts) {
    const MinionRecord record = record_of(fact);
    const Return* listed = listed_run(record);
    if (listed == nullptr) continue;
    listed_[fact.key] = listed->time;
    if (std::ranges::count(jids, listed->jid) > 0) going.push_back(*listed);
  }
  // Without its note a late failure shows for longer, which is no reason to keep a disk full.
  try_to_write(notes_of_states(core_, std::move(going)));
}

bool NewsKeeper::try_to_write(std::span<const Fact> facts) {
  try {
    if (!facts.empty()) core_.storage.put(facts);
    return true;
  } catch (const Error& error) {
    log(core_.options, LogLevel::kInfo, concat("minions' records wait for room: ", error.what()));
    return false;
  }
}

}  // namespace jobcache
