#include "transfer/walk.hpp"

#include <algorithm>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "facts/codec.hpp"

namespace jobcache {
namespace {

constexpr int64_t kBytesInWalkRead = 4 << 20;
constexpr size_t kKeysInWalkRead = 1000;

// A job's size shows only once it is read, so the next batch of jobs follows the last one's.
constexpr size_t kFactsInWalkBatch = 20'000;
constexpr size_t kJobsInWalkBatch = 32;

class Walker {
 public:
  Walker(Store& store, const Walk& walk, const std::function<void(Fact&)>& each)
      : store_(store), walk_(walk), each_(each) {}

  std::vector<std::string> run() {
    ScanQuery query{.space = walk_.space};
    if (walk_.since > 0) query.after = {walk_.since, {}};
    for (;;) {
      std::vector<Position> page;
      try {
        page = store_.scan(query);
      } catch (const Error& error) {
        note_unreadable("the list of jobs", error);
      }
      std::erase_if(page, [&](const Position& job) { return job.started > walk_.until; });
      for (std::span<const Position> rest = page; !rest.empty();) {
        const auto batch = rest.first(std::min(batch_, rest.size()));
        rest = rest.subspan(batch.size());
        visit(jobs_of(batch));
      }
      if (page.size() < query.limit) return std::move(unreadable_);
      query.after = page.back();
    }
  }

 private:
  static int64_t weight(const Fact& head) {
    try {
      return std::ssize(head.summary) + Summary(head).integer(kStoredSizeField);
    } catch (const Error&) {
      return 0;  // It is damaged, which `each` will see.
    }
  }

  static std::span<Fact> part_of(std::vector<Fact>& sorted, const std::string& job) {
    return {std::ranges::lower_bound(sorted, job, {}, &Fact::job),
            std::ranges::upper_bound(sorted, job, {}, &Fact::job)};
  }

  // Only what the store refuses is passed over. An outage ends the walk.
  void note_unreadable(std::string_view what, const Error& error) {
    if (error.code() != Error::kFailed) throw Error(error);
    unreadable_.push_back(concat(what, " cannot be read: ", error.what()));
  }

  std::vector<Fact> read(ReadQuery query) {
    std::vector<std::string> distinct(query.jobs.begin(), query.jobs.end());
    sort_distinct(distinct);
    query.jobs = distinct;
    std::vector<Fact> facts;
    try {
      facts = store_.read(query);
    } catch (const Error& error) {
      if (distinct.size() == 1 || error.code() != Error::kFailed) {
        note_unreadable(concat("job ", in_quotes(distinct[0])), error);
        return {};
      }
      // One job's damage must not cost its neighbours.
      for (const std::string& job : distinct) {
        query.jobs = {&job, 1};
        std::ranges::move(read(query), std::back_inserter(facts));
      }
    }
    std::sort(facts.begin(), facts.end(), by_identity);
    return facts;
  }

  void visit(const std::vector<std::string>& jobs) {
    std::vector<Fact> heads = read({walk_.space, jobs});
    batch_ = std::clamp<size_t>(jobs.size() * kFactsInWalkBatch / (heads.size() + 1), 1,
                                std::min(2 * batch_, kJobsInWalkBatch));
    int64_t gathered = 0;
    for (const std::string& job : jobs) {
      const std::span<const Fact> facts = part_of(heads, job);
      const Kinds wanted = facts.empty() ? 0 : walk_.choose ? walk_.choose(facts) : kAllKinds;
      if (wanted == 0) continue;
      int64_t bytes = 0;
      for (const Fact& fact : facts) bytes += weight(fact);
      if (gathered + bytes > kBytesInWalkRead) {
        give_small_jobs();
        gathered = 0;
      }
      if (bytes > kBytesInWalkRead) {
        give_large_job(facts, wanted);
      } else {
        small_jobs_.push_back(job);
        small_kinds_.push_back(wanted);
        gathered += bytes;
      }
    }
    give_small_jobs();
  }

  void give_small_jobs() {
    if (small_jobs_.empty()) return;
    std::vector<Fact> facts = read({walk_.space, small_jobs_, kAllKinds, kAllKinds});
    std::vector<std::span<Fact>> parts;  // Found first: `each` may move from a fact.
    for (const std::string& job : small_jobs_) parts.push_back(part_of(facts, job));
    for (size_t i = 0; i < parts.size(); ++i) {
      for (Fact& fact : parts[i]) {
        if (is_among(fact, small_kinds_[i])) each_(fact);
      }
    }
    small_jobs_.clear();
    small_kinds_.clear();
  }

  void give_large_job(std::span<const Fact> heads, Kinds wanted) {
    while (!heads.empty()) {
      const Fact& first = heads[0];
      std::vector<std::string> keys;
      for (int64_t bytes = 0; !heads.empty() && heads[0].kind == first.kind &&
                              bytes < kBytesInWalkRead && keys.size() < kKeysInWalkRead;) {
        bytes += weight(heads[0]);
        keys.push_back(heads[0].key);
        heads = heads.subspan(1);
      }
      if (!is_among(first, wanted)) continue;
      const Kinds kind = kinds(first.kind);
      for (Fact& fact : read({walk_.space, {&first.job, 1}, kind, kind, keys})) each_(fact);
    }
  }

  static bool is_among(const Fact& fact, Kinds wanted) {
    return plugin::has_kind(wanted, static_cast<uint8_t>(fact.kind));
  }

  Store& store_;
  const Walk& walk_;
  const std::function<void(Fact&)>& each_;
  size_t batch_ = 2;
  std::vector<std::string> small_jobs_;
  std::vector<Kinds> small_kinds_;
  std::vector<std::string> unreadable_;
};

}  // namespace

std::vector<std::string> walk_facts(Store& store, const Walk& walk,
                                    const std::function<void(Fact&)>& each) {
  store.exists();  // Throws for a store that does not open, which is no damage to pass over.
  return Walker(store, walk, each).run();
}

Kinds kinds_worth_moving(std::span<const Fact> job) {
  const bool nocache =
      std::ranges::any_of(job, [](const Fact& fact) { return fact.kind == Kind::kNocache; });
  return kAllKinds & ~kinds(Kind::kClaim, Kind::kPulse) & ~(nocache ? kinds(Kind::kReturn) : 0);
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
