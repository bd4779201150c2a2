#include "store/losses.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "facts/job_record.hpp"
#include "facts/seal.hpp"

namespace jobcache {

std::vector<Fact> read_noting_losses(Store& store, const ReadQuery& query, Losses& lost) {
  store.take_losses();
  std::vector<Fact> facts = store.read(query);
  lost.merge(store.take_losses());
  if (store.may_have_old_losses) {
    const std::vector<Fact> old = store.read({.jobs = kOldLossJobs});
    Losses found = old_losses(old, store.take_losses());
    store.may_have_old_losses = !found.empty();
    lost.merge(found);
  }
  return facts;
}

std::vector<std::string> unanswered_in(std::span<const Fact> facts) {
  std::vector<Fact> sound;
  for (const Fact& fact : facts) {
    if (intact(fact, false)) sound.push_back(without_payload(fact));
  }
  const std::vector<JobRecord> records = assemble(sound, false);
  if (records.empty() || records[0].expected.empty()) return {""};
  return records[0].missing();
}

void record_losses(Store& store, const Losses& losses) {
  if (losses.empty()) return;
  const Time now = system_time();
  Doubts doubts;
  std::set<std::string> jobs;
  for (const Loss& loss : losses) {
    doubts.add(loss);
    if (loss.job && loss.space == Space::kJobs) jobs.insert(*loss.job);
  }
  for (ScanQuery query; doubts.cover_job(query.after.started);) {
    const std::vector<Position> page = store.scan(query);
    for (const Position& job : page) {
      if (doubts.cover_job(job.started)) jobs.insert(job.job);
    }
    if (page.size() < query.limit) break;
    query.after = page.back();
  }
  for (const std::string& job : jobs) {
    std::vector<Fact> left = store.read({.jobs = {&job, 1}});
    std::ranges::sort(left, by_identity);
    const Time started = left.empty() ? time_of_jid(job).value_or(now) : left[0].started;
    const std::vector<Fact> facts = losses_in_job(losses, {started, job}, left, now);
    doubts.add(facts, unanswered_in(left));
    store.put(facts);
  }
  store.put(doubts.notes(now));
}

}  // namespace jobcache
