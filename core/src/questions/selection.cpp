#include "questions/selection.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "facts/kinds.hpp"
#include "questions/filter.hpp"

namespace jobcache {
namespace {

constexpr size_t kFirstPage = 64;
constexpr size_t kLargestPage = 2048;
constexpr size_t kFirstBatch = 8;
constexpr size_t kLargestBatch = 64;
constexpr size_t kFactsAtOnce = 20'000;

// Takes jobs in order and passes on the ones that match. It reads their loads first, and the rest
// only of those whose load passes.
class Sieve {
 public:
  Sieve(Storage& storage, const JobFilter& filter, size_t limit,
        const std::function<void(JobRecord&)>& each)
      : storage_(storage), filter_(filter), wanted_(limit > 0 ? limit : SIZE_MAX), each_(each) {}

  // False once enough have passed.
  bool take(std::vector<Position> jobs) {
    drop_by_load(jobs);
    const bool most_pass = !filter_.failed && !filter_.incomplete && filter_.minions.empty();
    for (std::span<const Position> rest = jobs; !rest.empty() && wanted_ > 0;) {
      const size_t count = std::min({rest.size(), batch_, most_pass ? wanted_ : SIZE_MAX});
      pass_on(rest.first(count));
      rest = rest.subspan(count);
    }
    return wanted_ > 0;
  }

  bool partial() const { return partial_; }

 private:
  void drop_by_load(std::vector<Position>& jobs) {
    if (jobs.empty()) return;
    const Facts loads = storage_.read({.jobs = jobs_of(jobs), .kinds = kinds(Kind::kLoad)});
    partial_ |= loads.partial;
    std::erase_if(jobs, [&](const Position& at) {
      const auto load = std::ranges::lower_bound(loads.facts, at.job, {}, &Fact::job);
      const bool has_load = load != loads.facts.end() && load->job == at.job;
      return !load_passes(filter_, has_load ? job_of(*load) : Job{});
    });
  }

  void pass_on(std::span<const Position> jobs) {
    std::vector<JobRecord> records = read_jobs(storage_, jobs_of(jobs));
    size_t largest = 1;
    auto at = jobs.begin();
    for (JobRecord& record : records) {
      while (at->job != record.job.jid) ++at;
      record.job.started = at->started;  // Cursors must follow the order that the scan saw.
      partial_ |= record.partial;
      largest = std::max({largest, record.returns.size(), record.listed.size()});
      if (wanted_ > 0 && record_passes(filter_, record)) {
        --wanted_;
        each_(record);
      }
    }
    batch_ = std::clamp<size_t>(kFactsAtOnce / largest, 1, std::min(2 * batch_, kLargestBatch));
  }

  Storage& storage_;
  const JobFilter& filter_;
  size_t wanted_;
  const std::function<void(JobRecord&)>& each_;
  size_t batch_ = kFirstBatch;
  bool partial_ = false;
};

bool scan_all(Storage& storage, Position after, Time since, Sieve& sieve) {
  bool partial = false;
  for (size_t limit = kFirstPage;; limit = std::min(2 * limit, kLargestPage)) {
    Page page = storage.scan({.newest_first = true, .after = after, .limit = limit});
    partial |= page.partial;
    std::erase_if(page.jobs, [&](const Position& at) { return at.started < since; });
    const bool last = page.jobs.size() < limit;
    if (!last) after = page.jobs.back();
    if (!sieve.take(std::move(page.jobs)) || last) return partial;
  }
}

// Finds the jobs of a few minions without looking at any others.
class MinionScan {
 public:
  MinionScan(Storage& storage, const std::set<std::string>& minions) : storage_(storage) {
    std::vector<std::string> keys(minions.begin(), minions.end());
    std::vector<std::string> rosters;
    for (const Fact& fact : history({.kind = Kind::kRoster, .limit = 1})) {
      const Roster roster = roster_of(fact);
      if (std::ranges::any_of(keys, [&](const std::string& minion) {
            return std::ranges::binary_search(roster.minions, minion) ||
                   std::ranges::binary_search(roster.dropped, minion);
          })) {
        rosters.push_back(fact.key);
      }
    }
    std::erase_if(keys, [](const std::string& key) { return key.size() > JOBCACHE_MAX_NAME; });
    note_jobs(Kind::kReturn, keys);
    note_jobs(Kind::kRoster, rosters);
  }

  // A fact's time only bounds its job's start from above, so a job is held back until no unread
  // one can have started later.
  bool run(const Position& after, Time since, Sieve& sieve) {
    std::vector<Position> unread;
    for (const auto& [job, bound] : bounds_) {
      if (bound >= since) unread.push_back({bound, job});
    }
    std::sort(unread.begin(), unread.end());
    std::set<Position, std::greater<>> held;
    for (size_t count = kFirstPage; !unread.empty(); count = std::min(2 * count, kLargestPage)) {
      const size_t keep = unread.size() - std::min(count, unread.size());
      for (Position& at : positions_of(jobs_of(std::span(unread).subspan(keep)))) {
        if (at < after && at.started >= since) held.insert(std::move(at));
      }
      unread.resize(keep);
      std::vector<Position> ready;
      while (!held.empty() && (unread.empty() || *held.begin() > unread.back())) {
        ready.push_back(std::move(held.extract(held.begin()).value()));
      }
      if (!sieve.take(std::move(ready))) break;
    }
    return partial_;
  }

 private:
  std::vector<Fact> history(const HistoryQuery& query) {
    Facts found = storage_.history(query);
    partial_ |= found.partial;
    return std::move(found.facts);
  }

  void note_jobs(Kind kind, std::span<const std::string> keys) {
    if (keys.empty()) return;
    for (Fact& fact : history({.kind = kind, .keys = keys})) {
      Time& bound = bounds_.try_emplace(std::move(fact.job), fact.time).first->second;
      bound = std::min(bound, fact.time);
    }
  }

  // Any one fact tells its job's start; the load is the cheapest, and few jobs lack one.
  std::vector<Position> positions_of(std::vector<std::string> jobs) {
    std::vector<Position> positions;
    for (const Kinds wanted : {kinds(Kind::kLoad), kAllKinds}) {
      if (jobs.empty()) break;
      const Facts found = storage_.read({.jobs = jobs, .kinds = wanted});
      partial_ |= found.partial;
      std::erase_if(jobs, [&](const std::string& job) {
        const auto fact = std::ranges::lower_bound(found.facts, job, {}, &Fact::job);
        if (fact == found.facts.end() || fact->job != job) return false;
        positions.push_back({fact->started, job});
        return true;
      });
    }
    return positions;
  }

  Storage& storage_;
  std::map<std::string, Time> bounds_;
  bool partial_ = false;
};

}  // namespace

bool for_each_job(Storage& storage, const JobFilter& filter, const Window& window,
                  const std::function<void(JobRecord&)>& each) {
  Position after = window.after;
  if (filter.until && *filter.until < after.started) after = {*filter.until + 1, {}};
  const Time since = filter.since.value_or(0);

  Sieve sieve(storage, filter, window.limit, each);
  const bool by_minion = !filter.minions.empty() && std::ranges::none_of(filter.minions, is_glob);
  const bool partial = by_minion
                           ? MinionScan(storage, {filter.minions.begin(), filter.minions.end()})
                                 .run(after, since, sieve)
                           : scan_all(storage, after, since, sieve);
  return partial || sieve.partial();
}

}  // namespace jobcache
