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
constexpr size_t kFactsInMatcher = 8000;

// The index of rosters is read whole, which pays while there are at most so many distinct ones.
constexpr size_t kFewRosters = 8000;
constexpr size_t kRostersSampled = 400;
constexpr size_t kSmallRoster = 256;  // In bytes: quicker to read again than to look up.

// Takes jobs in order and passes on the ones that match. It reads their loads first, and the rest
// only of those whose load passes.
class JobMatcher {
 public:
  JobMatcher(Storage& storage, const JobFilter& filter, const Window& window,
             const std::function<void(JobRecord&)>& each)
      : storage_(storage),
        filter_(filter),
        window_(window),
        wanted_(window.limit > 0 ? window.limit : SIZE_MAX),
        each_(each) {}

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
        if (window_.enough && window_.enough()) wanted_ = 0;
      }
    }
    batch_ = std::clamp<size_t>(kFactsInMatcher / largest, 1, std::min(2 * batch_, kLargestBatch));
  }

  Storage& storage_;
  const JobFilter& filter_;
  const Window& window_;
  size_t wanted_;
  const std::function<void(JobRecord&)>& each_;
  size_t batch_ = kFirstBatch;
  bool partial_ = false;
};

// Gives pages of jobs, newest first, until `take` returns false. Returns whether any was partial.
bool scan_back(Storage& storage, Position after, Time since,
               const std::function<bool(std::vector<Position>)>& take) {
  bool partial = false;
  for (size_t limit = kFirstPage;; limit = std::min(2 * limit, kLargestPage)) {
    Page page = storage.scan({.newest_first = true, .after = after, .limit = limit});
    partial |= page.partial;
    std::erase_if(page.jobs, [&](const Position& at) { return at.started < since; });
    const bool last = page.jobs.size() < limit;
    if (!last) after = page.jobs.back();
    if (!take(std::move(page.jobs)) || last) return partial;
  }
}

// Finds the jobs of a few minions. The store's index tells which they answered. Which they should
// have answered only rosters tell: those of each job in turn, or each distinct one from the index,
// which is quicker if the same targets come again and again. The newest jobs show which it is.
class MinionScan {
 public:
  MinionScan(Storage& storage, const std::set<std::string>& minions)
      : storage_(storage), minions_(minions.begin(), minions.end()) {
    std::vector<std::string> keys = minions_;
    std::erase_if(keys, [](const std::string& key) { return key.size() > JOBCACHE_MAX_NAME; });
    note_jobs(Kind::kReturn, keys);
  }

  bool run(const Position& after, Time since, JobMatcher& matcher) {
    std::optional<Position> scanned_to;
    size_t scanned = 0;
    const bool partial = scan_back(storage_, after, since, [&](std::vector<Position> page) {
      if (page.empty()) return false;
      const Position last = page.back();
      const bool sampling = scanned < kRostersSampled;
      scanned += page.size();
      drop_unrelated(page, sampling);
      if (!matcher.take(std::move(page))) return false;
      if (sampling && scanned >= kRostersSampled && rosters_are_few()) scanned_to = last;
      return !scanned_to;
    });
    if (scanned_to) {
      std::vector<std::string> rosters;
      for (const Fact& fact : history({.kind = Kind::kRoster, .limit = 1})) {
        if (names_one(fact)) rosters.push_back(fact.key);
      }
      note_jobs(Kind::kRoster, rosters);
      take_noted(*scanned_to, since, matcher);
    }
    return partial || partial_;
  }

 private:
  struct SeenRoster {
    bool names_one = false;
    size_t times = 0;
  };

  bool names_one(const Fact& fact) const {
    const Roster roster = roster_of(fact);
    return std::ranges::any_of(minions_, [&](const std::string& minion) {
      return std::ranges::binary_search(roster.minions, minion) ||
             std::ranges::binary_search(roster.dropped, minion);
    });
  }

  void drop_unrelated(std::vector<Position>& page, bool sampling) {
    std::vector<std::string> unanswered = jobs_of(page);
    std::erase_if(unanswered, [this](const std::string& job) { return bounds_.contains(job); });
    const Facts found = storage_.read({.jobs = unanswered, .kinds = kinds(Kind::kRoster)});
    partial_ |= found.partial;
    std::set<std::string_view> expecting;
    for (const Fact& fact : found.facts) {
      SeenRoster forgotten;
      const bool remembered = sampling || fact.summary.size() > kSmallRoster;
      SeenRoster& seen = remembered ? rosters_[fact.digest] : forgotten;
      if (seen.times++ == 0) seen.names_one = names_one(fact);
      if (seen.names_one) expecting.insert(fact.job);
    }
    std::erase_if(page, [&](const Position& at) {
      return !bounds_.contains(at.job) && !expecting.contains(at.job);
    });
  }

  // By Chao's estimate of how many kinds a sample has missed.
  bool rosters_are_few() const {
    size_t once = 0;
    size_t twice = 0;
    for (const auto& [digest, seen] : rosters_) {
      once += seen.times == 1;
      twice += seen.times == 2;
    }
    return rosters_.size() + once * once / (2 * (twice + 1)) <= kFewRosters;
  }

  // A fact's time only bounds its job's start from above, so a job is held back until no unread
  // one can have started later.
  void take_noted(const Position& after, Time since, JobMatcher& matcher) {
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
      if (!matcher.take(std::move(ready))) break;
    }
  }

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
  std::vector<std::string> minions_;
  std::map<std::string, Time> bounds_;      // By job.
  std::map<uint64_t, SeenRoster> rosters_;  // By digest.
  bool partial_ = false;
};

}  // namespace

bool for_each_job(Storage& storage, const JobFilter& filter, const Window& window,
                  const std::function<void(JobRecord&)>& each) {
  Position after = window.after;
  if (filter.until && *filter.until < after.started) after = {*filter.until + 1, {}};
  const Time since = filter.since.value_or(0);

  JobMatcher matcher(storage, filter, window, each);
  const bool by_minion = !filter.minions.empty() && std::ranges::none_of(filter.minions, is_glob);
  const bool partial =
      by_minion ? MinionScan(storage, {filter.minions.begin(), filter.minions.end()})
                      .run(after, since, matcher)
                : scan_back(storage, after, since, [&matcher](std::vector<Position> page) {
                    return matcher.take(std::move(page));
                  });
  return partial || matcher.partial();
}

}  // namespace jobcache
