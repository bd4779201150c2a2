#include "questions/selection.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "questions/filter.hpp"
#include "slices/large_jobs.hpp"
#include "slices/slices.hpp"
#include "storage/job_walker.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr size_t kFewJobs = 16;
constexpr size_t kFirstPage = 64;
constexpr size_t kLargestPage = 2048;
constexpr int64_t kMostPagesCaughtUp = 5;  // Of the feed.

// The index of rosters is read whole, which pays while there are at most so many distinct ones.
constexpr size_t kFewRosters = 8000;
constexpr size_t kRostersSampled = 400;
constexpr size_t kSmallRoster = 256;  // In bytes: quicker to read again than to look up.

// Takes jobs in order and passes on the ones that match. It reads their loads first, and the rest
// only of those whose load passes.
class JobMatcher {
 public:
  JobMatcher(Storage& storage, JobWalker& walker, const JobFilter& filter, const Window& window,
             const std::function<void(JobRecord&)>& each)
      : storage_(storage),
        walker_(walker),
        filter_(filter),
        window_(window),
        wanted_(window.limit > 0 ? window.limit : SIZE_MAX),
        each_(each) {}

  // Read when first wanted. Where upkeep is far behind, catching up could outlast the search.
  SliceTree& digests() {
    if (!digests_) digests_.emplace(storage_, SliceSource::kReader, kMostPagesCaughtUp);
    return *digests_;
  }

  // False once enough have passed.
  bool take(std::vector<Place>& jobs) {
    const std::vector<Fact> loads = walker_.read(jobs, kinds(Kind::kLoad));
    std::set<std::string> sent_out;  // Only these can be large.
    std::erase_if(jobs, [&](const Place& place) {
      const auto load = facts_of(loads, place);
      const Job job = load.empty() ? Job{} : job_of(load[0]);
      if (job.origin == Origin::kPublished || job.origin == Origin::kForeign) {
        sent_out.insert(job.jid);
      }
      return !load_passes(filter_, job);
    });
    const bool most_pass =
        !filter_.failed && !filter_.incomplete && filter_.minions.empty() && !window_.test;
    for (std::span<const Place> rest = jobs; !rest.empty() && wanted_ > 0;) {
      const size_t step = std::min(most_pass ? wanted_ : std::max(wanted_, kFewJobs), kFirstPage);
      const auto some = rest.first(std::min(rest.size(), step));
      rest = rest.subspan(some.size());
      pass_on(some, window_.tallies_from != nullptr ? tallied(some, sent_out) : Records());
    }
    return wanted_ > 0;
  }

 private:
  using Records = std::map<std::string, JobRecord>;  // By jid.

  // Those of the jobs whose counts in a digest tell all that the filter asks.
  Records tallied(std::span<const Place> places, const std::set<std::string>& sent_out) {
    std::vector<Position> jobs;
    for (const Place& place : places) {
      if (sent_out.contains(place.position.job)) jobs.push_back(place.position);
    }
    if (jobs.empty()) return {};
    // Counting spares a command the digests. A server's jobs of the whole fleet make it the dearer.
    Core& core = *window_.tallies_from;
    const std::vector<int64_t> returns =
        core.large_jobs ? std::vector<int64_t>() : storage_.count_returns(jobs_of(jobs));
    std::map<std::string, Tally> tallies;
    std::vector<std::string> large;
    std::vector<std::string> others;
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (!returns.empty() && returns[i] < kReturnsOfLargeJob) continue;
      const auto tally = digests().tally_of(jobs[i]);
      if (tally) tallies[jobs[i].job] = *tally;
      (tally ? large : others).push_back(jobs[i].job);
    }
    sort_distinct(large);
    const Kinds unread =
        kinds(Kind::kReturn) | (filter_.minions.empty() ? kinds(Kind::kRoster) : 0);
    const Facts read = storage_.read({.jobs = large, .kinds = kAllKinds & ~unread});
    Records records;
    if (read.partial || !read.damaged.empty()) return records;
    for (JobRecord& record : assemble(read.facts, walker_.partial())) {
      const std::string jid = record.job.jid;
      record.stored_tally = tallies.at(jid);
      // A minion may have answered that was not expected.
      if (!record.damaged && minions_pass(filter_, record)) records[jid] = std::move(record);
    }
    if (!filter_.minions.empty()) return records;
    for (auto& [jid, job] : large_jobs_among(core, std::move(others)))
      records[jid] = std::move(job.outline);
    return records;
  }

  void pass_on(std::span<const Place> places, Records ready) {
    const auto is_ready = [&](const Place& place) { return ready.contains(place.position.job); };
    while (!places.empty() && wanted_ > 0) {
      const std::span unread(places.begin(), std::ranges::find_if(places, is_ready));
      if (unread.empty()) {
        pass_on(places[0], ready.extract(places[0].position.job).mapped());
      }
      walker_.for_each_job(unread, [this](const Place& place, std::span<const Fact> facts) {
        for (JobRecord& record : assemble(facts, walker_.partial())) pass_on(place, record);
        return wanted_ > 0;
      });
      places = places.subspan(std::max<size_t>(unread.size(), 1));
    }
  }

  void pass_on(const Place& place, JobRecord& record) {
    record.job.started = place.position.started;  // Cursors must follow the order of the scan.
    if (!record.stored_tally) complete(storage_, record);
    if (!record_passes(filter_, record) || (window_.test && !window_.test(record))) return;
    --wanted_;
    each_(record);
    if (window_.enough && window_.enough()) wanted_ = 0;
  }

  Storage& storage_;
  JobWalker& walker_;
  const JobFilter& filter_;
  const Window& window_;
  size_t wanted_;
  std::optional<SliceTree> digests_;
  const std::function<void(JobRecord&)>& each_;
};

// Finds the jobs of a few minions. The store's index tells which they answered. Which they should
// have answered only rosters tell: those of each job in turn, or each distinct one from the index,
// which is quicker if the same targets come again and again. The newest jobs show which it is.
class MinionScan {
 public:
  MinionScan(Storage& storage, JobWalker& walker, const std::set<std::string>& minions)
      : storage_(storage), walker_(walker), minions_(minions.begin(), minions.end()) {
    std::vector<std::string> keys = minions_;
    std::erase_if(keys, [](const std::string& key) { return key.size() > JOBCACHE_MAX_NAME; });
    note_jobs(Kind::kReturn, keys);
  }

  // Returns whether the index was partial.
  bool run(const JobRange& range, JobMatcher& matcher) {
    std::optional<Position> scanned_to;
    size_t scanned = 0;
    walker_.for_each_page(range, [&](std::vector<Place>& page) {
      const Position last = page.back().position;
      const bool sampling = scanned < kRostersSampled;
      scanned += page.size();
      drop_unrelated(page, sampling);
      if (!matcher.take(page)) return false;
      if (sampling && scanned >= kRostersSampled && rosters_are_few()) scanned_to = last;
      return !scanned_to;
    });
    if (scanned_to) {
      std::vector<std::string> rosters;
      for (const Fact& fact : history({.kind = Kind::kRoster, .limit = 1})) {
        if (names_one(fact)) rosters.push_back(fact.key);
      }
      note_jobs(Kind::kRoster, rosters);
      take_noted(*scanned_to, range.last->started, matcher);
    }
    return partial_;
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

  // Leaves the jobs that one of the minions answered, or that a roster expects one in.
  void drop_unrelated(std::vector<Place>& page, bool sampling) {
    std::vector<Place> unanswered = page;
    std::erase_if(unanswered,
                  [this](const Place& at) { return bounds_.contains(at.position.job); });
    const std::vector<Fact> rosters = walker_.read(unanswered, kinds(Kind::kRoster));
    std::set<std::string_view> expecting;
    for (const Fact& fact : rosters) {
      SeenRoster forgotten;
      const bool remembered = sampling || fact.summary.size() > kSmallRoster;
      SeenRoster& seen = remembered ? rosters_[fact.digest] : forgotten;
      if (seen.times++ == 0) seen.names_one = names_one(fact);
      if (seen.names_one) expecting.insert(fact.job);
    }
    std::erase_if(page, [&](const Place& at) {
      return !bounds_.contains(at.position.job) && !expecting.contains(at.position.job);
    });
  }

  // Estimates the number of distinct rosters in the store from the sample: the more were seen just
  // once, against those seen twice, the more are still unseen (the Chao1 estimator).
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
      std::vector<Place> ready;
      while (!held.empty() && (unread.empty() || *held.begin() > unread.back())) {
        ready.push_back({Space::kJobs, std::move(held.extract(held.begin()).value())});
      }
      if (!matcher.take(ready)) break;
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
  JobWalker& walker_;
  std::vector<std::string> minions_;
  std::map<std::string, Time> bounds_;      // By job: the latest that it can have started.
  std::map<uint64_t, SeenRoster> rosters_;  // By digest.
  bool partial_ = false;
};

}  // namespace

bool for_each_job(Storage& storage, const JobFilter& filter, const Window& window,
                  const std::function<void(JobRecord&)>& each) {
  Position after = window.after;
  if (filter.until && *filter.until < after.started) after = {*filter.until + 1, {}};
  const JobRange range{
      .newest_first = true, .after = after, .last = Position{filter.since.value_or(0), {}}};

  JobWalker walker(storage);
  JobMatcher matcher(storage, walker, filter, window, each);
  const auto take = [&matcher](std::vector<Place>& page) { return matcher.take(page); };
  bool partial = false;
  if (!filter.minions.empty() && std::ranges::none_of(filter.minions, is_glob)) {
    partial = MinionScan(storage, walker, {filter.minions.begin(), filter.minions.end()})
                  .run(range, matcher);
  } else if (concerns_classes(filter)) {
    // Rare jobs lie each in a stretch of its own, and are best read together.
    std::vector<Place> found;
    const auto gather = [&](std::vector<Place>& page) {
      std::ranges::move(page, std::back_inserter(found));
      if (found.size() < kFewJobs) return true;
      page = std::exchange(found, {});
      return take(page);
    };
    for_each_stretch(
        matcher.digests(), range.last->started, after.started,
        [&](const JobClass& jobs) { return class_may_pass(filter, jobs) ? INT64_MAX : INT64_MIN; },
        [&](Time first, Time last) {
          return walker.for_each_page(
              {.newest_first = true,
               .after = last < after.started ? Position{last + 1, {}} : after,
               .last = Position{first, {}}},
              gather);
        });
    if (!found.empty()) take(found);
  } else {
    walker.for_each_page(range, take);
  }
  return partial || walker.partial();
}

}  // namespace jobcache
