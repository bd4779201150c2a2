#include "transfer/walk.hpp"

#include <algorithm>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bases/coded_store.hpp"
#include "facts/seal.hpp"
#include "fleet/notes.hpp"
#include "storage/job_walker.hpp"
#include "store/losses.hpp"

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
    walker.for_each_job(range, [this](const Place& place, std::span<const Fact> heads) {
      if (is_chosen(place.position, heads)) add(place.position, heads);
      return true;
    });
    give_small_jobs();
    if (walk_.space != Space::kEvents) give_doubts();
    sort_distinct(unreadable_);  // Each job is read twice.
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
      // A repair may yet bring these jobs back, but a copy will lack them.
      if (!walk_.everything) losses_.insert({query.space});
      return {};
    }
  }

  std::vector<Fact> read(ReadQuery query) {
    std::vector<Fact> facts;
    try {
      facts = coded_.read(query, &losses_);
    } catch (const Error& error) {
      const auto jobs = query.jobs;
      if (jobs.size() == 1 || error.code() != Error::kFailed) {
        note_unreadable(concat("job ", in_quotes(jobs[0])), error);
        losses_.insert({query.space, jobs[0]});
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

  std::vector<Fact> losses_of(const Position& job, std::span<const Fact> left) const {
    if (walk_.space != Space::kJobs || losses_.empty()) return {};
    return losses_in_job(losses_, job, left, now_);
  }

  bool is_chosen(const Position& job, std::span<const Fact> heads) const {
    std::vector<Fact> marked = losses_of(job, heads);
    if (!marked.empty()) {
      marked.insert(marked.end(), heads.begin(), heads.end());
      std::ranges::sort(marked, by_identity);
      heads = marked;
    }
    return !heads.empty() && (!walk_.choose || walk_.choose(heads));
  }

  void add(const Position& job, std::span<const Fact> heads) {
    int64_t bytes = 0;
    for (const Fact& fact : heads) bytes += weight(fact);
    if (small_bytes_ + bytes > kBytesInWalkRead || small_jobs_.size() == kJobsInWalkRead) {
      give_small_jobs();
    }
    if (bytes > kBytesInWalkRead) return give_large_job(job, heads);
    if (std::ranges::count(small_jobs_, job.job, &Position::job) == 0) small_jobs_.push_back(job);
    small_bytes_ += bytes;
  }

  // Leaves those of `facts` that are to be given, and says how many of them are sound.
  int64_t sift(std::vector<Fact>& facts, std::span<const Fact> of_job) {
    int64_t sound = 0;
    std::erase_if(facts, [&](const Fact& fact) {
      const bool wanted = walk_.everything || is_worth_moving(fact, of_job);
      if (wanted && !is_sound(fact))
        losses_.insert(loss_of(fact));
      else if (wanted)
        ++sound;
      return !wanted;
    });
    return sound;
  }

  void give_losses(std::span<Fact> losses, std::span<const Fact> left) {
    if (losses.empty()) return;
    doubts_.add(losses, unanswered_in(left));
    for (Fact& loss : losses) walk_.lost(loss);
  }

  void give_doubts() {
    for (const Loss& loss : losses_) {
      doubts_.add(loss);
      if (loss.kind == Kind::kMinion) {  // An empty record keeps the minion in sight.
        Fact record = record_fact(loss.key, {.lost = now_}, 1, now_);
        walk_.lost(record);
      } else if (!loss.kind && loss.space == Space::kNotes &&
                 holds_records(loss.job.value_or(""))) {
        doubts_.add({.kind = Kind::kReturn});
      }
    }
    for (Fact& note : doubts_.notes(now_)) walk_.lost(note);
  }

  void give_small_jobs() {
    if (small_jobs_.empty()) return;
    std::vector<Fact> all = read({walk_.space, jobs_of(small_jobs_), kAllKinds, kAllKinds});
    std::ranges::sort(all, by_identity);
    for (const Position& job : small_jobs_) {
      const auto left = facts_of(all, {walk_.space, job});
      std::vector<Fact> facts(left.begin(), left.end());
      const int64_t sound = sift(facts, left);
      std::vector<Fact> losses = losses_of(job, left);
      if (walk_.begin_job) walk_.begin_job(sound + std::ssize(losses));
      for (Fact& fact : facts) each_(fact);
      give_losses(losses, left);
    }
    small_jobs_.clear();
    small_bytes_ = 0;
  }

  void give_large_job(const Position& job, std::span<const Fact> all) {
    // A fact whose payload turns out to be damaged gives its place to a loss.
    const auto moves = [&](const Fact& head) { return is_worth_moving(head, all); };
    if (walk_.begin_job) {
      walk_.begin_job(std::ranges::count_if(all, moves) + std::ssize(losses_of(job, all)));
    }
    for (std::span<const Fact> heads = all; !heads.empty();) {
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
      sift(facts, all);
      for (Fact& fact : facts) each_(fact);
    }
    std::vector<Fact> losses = losses_of(job, all);
    give_losses(losses, all);
  }

  Store& store_;
  CodedStore coded_{store_};
  const Walk& walk_;
  const std::function<void(Fact&)>& each_;
  const Time now_ = system_time();
  std::vector<Position> small_jobs_;
  int64_t small_bytes_ = 0;
  std::vector<std::string> unreadable_;
  Losses losses_;
  Doubts doubts_;
};

}  // namespace

std::vector<std::string> walk_facts(Store& store, const Walk& walk,
                                    const std::function<void(Fact&)>& each) {
  store.exists();  // Throws for a store that does not open, which is no damage to pass over.
  return PayloadReader(store, walk, each).run();
}

bool is_worth_moving(const Fact& fact, std::span<const Fact> of_job) {
  if (is_old_loss_job(fact.job)) return false;  // What it says goes with each job.
  if (fact.kind == Kind::kReturn) {
    return !std::ranges::binary_search(of_job, Kind::kNocache, {}, &Fact::kind);
  }
  if (fact.kind == Kind::kLoss && fact.space == Space::kJobs && intact(fact, false)) {
    return is_still_lost(fact, of_job);
  }
  return fact.kind != Kind::kPulse && fact.kind != Kind::kPolicy && !is_reservation(fact) &&
         !is_tally(fact) && fact.kind != Kind::kFollower && fact.kind != Kind::kSlice &&
         !is_import_mark(fact) && fact.kind != Kind::kSubscription && fact.kind != Kind::kChange &&
         fact.kind != Kind::kTrial;
}

bool is_sound(const Fact& fact) {
  return intact(fact, is_known(fact.kind) || !fact.payload.empty());
}

std::string record_name(const Fact& fact) {
  if (fact.space == Space::kEvents) return concat("an event of the minute ", in_quotes(fact.job));
  if (fact.kind == Kind::kMinion) return concat("the record of the minion ", in_quotes(fact.key));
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
