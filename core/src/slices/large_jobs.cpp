#include "slices/large_jobs.hpp"

#include <algorithm>
#include <jobcache/changes.hpp>
#include <list>
#include <mutex>

#include "base/sorting.hpp"
#include "facts/roster.hpp"
#include "slices/followed_job.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr size_t kMostLargeJobs = 500;
constexpr size_t kMostMinionsFollowed = 500'000;  // About 40 MB.

Digest digest_of_facts(Storage& storage, std::span<const Fact> facts) {
  Digest digest;
  if (facts.empty()) return digest;
  StoredJob stored = stored_job_of({Space::kJobs, {facts[0].started, facts[0].job}}, facts);
  if (!stored.record.soft_kills.empty()) complete(storage, stored.record);
  digest.add(stored, facts);
  digest.large_jobs.clear();
  return digest;
}

// Adds what the returns of a part change in it.
void add_part(Storage& storage, Digest& whole, std::span<const Fact> part) {
  const Digest before =
      digest_of_facts(storage, {part.begin(), std::ranges::find(part, Kind::kReturn, &Fact::kind)});
  const Digest after = digest_of_facts(storage, part);
  for (size_t i = 0; i < whole.sums.size(); ++i) whole.sums[i] += after.sums[i] - before.sums[i];
  ClassTotals& totals = whole.classes.begin()->second;
  totals.returns += after.classes.begin()->second.returns;
  totals.size += after.sums[Digest::kSize] - before.sums[Digest::kSize];
}

// Those that have many minions or many returns.
std::vector<std::string> found_large(Storage& storage, const std::vector<std::string>& jids) {
  if (jids.empty()) return {};
  std::vector<int64_t> minions = storage.count_returns(jids);
  for (const Fact& fact : storage.read({.jobs = jids, .kinds = kinds(Kind::kRoster)}).facts) {
    int64_t& most = minions[std::ranges::lower_bound(jids, fact.job) - jids.begin()];
    most = std::max<int64_t>(most, std::ssize(roster_of(fact).minions));
  }
  std::vector<std::string> large;
  for (size_t i = 0; i < jids.size(); ++i) {
    if (minions[i] >= kReturnsOfLargeJob) large.push_back(jids[i]);
  }
  return large;
}

}  // namespace

// A job has its own lock, so reading one holds up nobody who asks about another.
struct LargeJobs {
  struct Kept {
    Kept(Core& core, const std::string& given) : jid(given), job(core, given) {}

    const std::string jid;
    std::mutex mutex;
    FollowedJob job;
    Digest digest;
  };

  bool has(const std::string& jid) {
    const std::lock_guard lock(mutex);
    return std::ranges::any_of(jobs, [&](const auto& each) { return each->jid == jid; });
  }

  std::shared_ptr<Kept> take(Core& core, const std::string& jid) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(jobs, [&](auto& each) { return each->jid == jid; });
    found == jobs.end() ? jobs.push_front(std::make_shared<Kept>(core, jid))
                        : jobs.splice(jobs.begin(), jobs, found);
    if (jobs.size() > kMostLargeJobs) jobs.pop_back();
    return jobs.front();
  }

  void make_room() {
    const std::lock_guard lock(mutex);
    size_t minions = 0;
    for (const std::shared_ptr<Kept>& each : jobs) {
      const std::unique_lock turn(each->mutex, std::try_to_lock);
      if (!turn) continue;
      if (minions > kMostMinionsFollowed) each->job.forget_minions();
      minions += each->job.minions_kept();
    }
  }

  std::mutex mutex;
  std::list<std::shared_ptr<Kept>> jobs;  // The last used first.
};

void remember_large_jobs(Cache& cache) { cache.core().large_jobs = std::make_shared<LargeJobs>(); }

std::map<std::string, LargeJob> large_jobs_among(Core& core, std::vector<std::string> jids) {
  std::map<std::string, LargeJob> found;
  if (!core.large_jobs) return found;
  LargeJobs& memory = *core.large_jobs;
  sort_distinct(jids);
  std::vector<std::string> large;
  std::vector<std::string> unknown;
  for (std::string& jid : jids) (memory.has(jid) ? large : unknown).push_back(std::move(jid));
  std::ranges::move(found_large(core.storage, unknown), std::back_inserter(large));

  for (const std::string& jid : large) {
    const std::shared_ptr<LargeJobs::Kept> kept = memory.take(core, jid);
    std::unique_lock turn(kept->mutex);
    const std::optional<FollowedJob::News> news = kept->job.catch_up();
    const JobRecord& outline = kept->job.outline();
    if (news && news->is_whole) kept->digest = digest_of_facts(core.storage, news->facts);
    if (news && !news->is_whole) add_part(core.storage, kept->digest, news->facts);
    // A job that has ended will hardly change.
    if (outline.complete()) kept->job.forget_minions();
    if (outline.known && !outline.partial && !outline.damaged) found[jid] = {outline, kept->digest};
    turn.unlock();
    if (news) memory.make_room();
  }
  return found;
}

SliceTree::Digests digests_of_large_jobs(Core& core) {
  return [&core](std::vector<std::string> jids) {
    std::map<std::string, Digest> digests;
    for (auto& [jid, job] : large_jobs_among(core, std::move(jids)))
      digests[jid] = std::move(job.digest);
    return digests;
  };
}

}  // namespace jobcache
