#include "transfer/walk.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "facts/doubts.hpp"
#include "facts/seal.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr int64_t kBytesInWalkRead = 4 << 20;
constexpr size_t kKeysInWalkRead = 1000;
constexpr size_t kJobsInWalkRead = 64;

// Reads small jobs several at once, and a large one in parts.
class PayloadReader {
 public:
  PayloadReader(Store& store, const Walk& walk, const std::function<void(Fact&)>& each)
      : store_(store), walk_(walk), each_(each) {}

  std::vector<std::string> run() {
    JobRange range{.spaces = {walk_.space}};
    if (walk_.since > 0) range.after = {walk_.since, {}};
    if (walk_.until < INT64_MAX) range.last = {walk_.until + 1, {}};
    JobWalker walker([this](const ScanQuery& query) { return Page{scan(query)}; },
                     [this](const ReadQuery& query) { return Facts{read(query)}; });
    walker.for_each_job(range, [this](const Place& /*place*/, std::span<const Fact> heads) {
      if (!heads.empty() && (!walk_.choose || walk_.choose(heads))) add(heads);
      return true;
    });
    give_small_jobs();
    return std::move(unreadable_);
  }

 private:
  static int64_t weight(const Fact& head) {
    if (!is_known(head.kind)) return std::ssize(head.summary);
    try {
      return std::ssize(head.summary) + Summary(head).integer(kStoredSizeField);
    } catch (const Error&) {
      return 0;  // It is damaged, which `each` will see.
    }
  }

  // Only what the store refuses is passed over. An outage ends the walk.
  void note_unreadable(std::string_view what, const Error& error) {
    if (error.code() != Error::kFailed) throw Error(error);
    unreadable_.push_back(concat(what, " cannot be read: ", error.what()));
  }

  std::vector<Position> scan(const ScanQuery& query) {
    try {
      return store_.scan(query);
    } catch (const Error& error) {
      note_unreadable("the list of jobs", error);
      return {};
    }
  }

  std::vector<Fact> read(ReadQuery query) {
    std::vector<Fact> facts;
    try {
      facts = store_.read(query);
    } catch (const Error& error) {
      const auto jobs = query.jobs;
      if (jobs.size() == 1 || error.code() != Error::kFailed) {
        note_unreadable(concat("job ", in_quotes(jobs[0])), error);
        return {};
      }
      // One job's damage must not cost its neighbours.
      for (const std::string& job : jobs) {
        query.jobs = {&job, 1};
        std::ranges::move(read(query), std::back_inserter(facts));
      }
    }
    return facts;
  }

  void add(std::span<const Fact> heads) {
    int64_t bytes = 0;
    for (const Fact& fact : heads) bytes += weight(fact);
    if (small_bytes_ + bytes > kBytesInWalkRead || small_jobs_.size() == kJobsInWalkRead) {
      give_small_jobs();
    }
    if (bytes > kBytesInWalkRead) return give_large_job(heads);
    if (std::ranges::count(small_jobs_, heads[0].job) == 0) small_jobs_.push_back(heads[0].job);
    small_bytes_ += bytes;
  }

  void give(std::span<Fact> facts, bool nocache) {
    for (Fact& fact : facts) {
      if (walk_.everything || is_worth_moving(fact, nocache)) each_(fact);
    }
  }

  void give_small_jobs() {
    if (small_jobs_.empty()) return;
    std::vector<Fact> facts = read({walk_.space, small_jobs_, kAllKinds, kAllKinds});
    std::ranges::sort(facts, by_identity);
    std::vector<std::span<Fact>> parts;  // Found first: `each` may move from a fact.
    for (const std::string& job : small_jobs_) {
      parts.emplace_back(std::ranges::lower_bound(facts, job, {}, &Fact::job),
                         std::ranges::upper_bound(facts, job, {}, &Fact::job));
    }
    for (const std::span<Fact> part : parts) give(part, has_nocache(part));
    small_jobs_.clear();
    small_bytes_ = 0;
  }

  void give_large_job(std::span<const Fact> heads) {
    const bool nocache = has_nocache(heads);
    while (!heads.empty()) {
      const Fact& first = heads[0];
      std::vector<std::string> keys;
      for (int64_t bytes = 0; !heads.empty() && heads[0].kind == first.kind &&
                              bytes < kBytesInWalkRead && keys.size() < kKeysInWalkRead;) {
        bytes += weight(heads[0]);
        keys.push_back(heads[0].key);
        heads = heads.subspan(1);
      }
      const Kinds kind = kinds(first.kind);
      std::vector<Fact> facts = read({walk_.space, {&first.job, 1}, kind, kind, keys});
      std::ranges::sort(facts, by_identity);
      give(facts, nocache);
    }
  }

  Store& store_;
  const Walk& walk_;
  const std::function<void(Fact&)>& each_;
  std::vector<std::string> small_jobs_;
  int64_t small_bytes_ = 0;
  std::vector<std::string> unreadable_;
};

}  // namespace

std::vector<std::string> walk_facts(Store& store, const Walk& walk,
                                    const std::function<void(Fact&)>& each) {
  store.exists();  // Throws for a store that does not open, which is no damage to pass over.
  return PayloadReader(store, walk, each).run();
}

bool has_nocache(std::span<const Fact> job) {
  return std::ranges::count(job, Kind::kNocache, &Fact::kind) > 0;
}

bool is_worth_moving(const Fact& fact, bool job_has_nocache) {
  if (fact.kind == Kind::kReturn) return !job_has_nocache;
  if (is_doubt_of_return(fact)) return false;  // Its job shows that minion as missing.
  return fact.kind != Kind::kPulse && fact.kind != Kind::kPolicy && !is_reservation(fact) &&
         !is_tally(fact);
}

bool is_sound(const Fact& fact) {
  return intact(fact, is_known(fact.kind) || !fact.payload.empty());
}

std::string record_name(const Fact& fact) {
  if (fact.space == Space::kEvents) return concat("an event of the minute ", in_quotes(fact.job));
  if (fact.space == Space::kNotes) return concat("the note ", in_quotes(fact.job));
  const std::string job = concat("job ", in_quotes(fact.job));
  if (fact.kind == Kind::kReturn)
    return concat("the return of ", in_quotes(fact.key), " for ", job);
  if (fact.kind == Kind::kRoster) return "a list of the minions of " + job;
  return (fact.kind == Kind::kLoad ? "the load of " : "a record of ") + job;
}

std::vector<std::string> distinct_messages(const LogLines& lines) {
  std::set<std::string> messages;
  for (const auto& line : lines) messages.insert(line.second);
  return {messages.begin(), messages.end()};
}

}  // namespace jobcache
