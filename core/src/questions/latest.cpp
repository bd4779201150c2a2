#include <algorithm>
#include <map>
#include <set>

#include "core.hpp"
#include "facts/kinds.hpp"
#include "questions/damage.hpp"
#include "questions/filter.hpp"
#include "questions/selection.hpp"
#include "salt/run_kind.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr size_t kFirstLimit = 2;  // The second return shows that nothing older can beat the first.
constexpr size_t kGrowth = 8;
constexpr size_t kFactsAtOnce = 100'000;
constexpr size_t kJobsAtOnce = 2000;

// Costs, in returns read job by job.
constexpr size_t kCostOfIndexedReturn = 4;
constexpr size_t kCostOfJob = 4;
constexpr size_t kNegligibleCost = 5000;

// Stores keep each minion's returns in order of arrival, while "latest" goes by the job's start. A
// job starts no later than any of its returns, so once a candidate started after the oldest return
// that was looked at, no return beyond can beat it.
//
// Looking deep that way for a whole fleet reads every return in the store. So before each deeper
// look, as much is spent on walking back through just the jobs of the wanted functions.
class LatestSearch {
 public:
  LatestSearch(Storage& storage, LatestQuery query, Time now)
      : storage_(storage), query_(std::move(query)), future_(now + kClockSkew) {
    if (query_.highstate && query_.functions.empty()) {
      query_.functions = {"state.apply", "state.highstate"};
    }
  }

  Latest run() {
    std::vector<std::string> open = look_at({}, kFirstLimit);
    for (size_t limit = kFirstLimit * kGrowth; !open.empty(); limit *= kGrowth) {
      const std::vector<std::string> minions = walk_jobs(std::exchange(open, {}), limit);
      const size_t step = std::max<size_t>(kFactsAtOnce / limit, 1);
      for (size_t i = 0; i < minions.size(); i += step) {
        const auto some = std::span(minions).subspan(i, std::min(step, minions.size() - i));
        for (std::string& minion : look_at(some, limit)) open.push_back(std::move(minion));
      }
    }
    for (const Return& answer : found_.returns) misdated_.erase(answer.minion);
    for (auto& entry : misdated_) found_.returns.push_back(std::move(entry.second.second));
    std::ranges::sort(found_.returns, {}, &Return::minion);
    return std::move(found_);
  }

 private:
  struct MinionReturns {
    std::span<const Fact> unread;  // Newest first.
    bool whole = false;
    Time oldest = 0;
    std::optional<Return> best;
    Time best_start = -1;
  };

  // Settles minions until the rest are cheaper to look at to a depth of `limit`, and gives those.
  std::vector<std::string> walk_jobs(const std::vector<std::string>& minions, size_t limit) {
    std::set<std::string> open(minions.begin(), minions.end());
    const auto enough = [&] { return open.size() * limit * kCostOfIndexedReturn <= walk_cost_; };
    if (enough()) return minions;
    const JobFilter filter{.functions = query_.functions, .all = query_.all};
    const Window window{.after = walked_to_, .enough = enough};
    found_.partial |= for_each_job(storage_, filter, window, [&](JobRecord& record) {
      walked_to_ = {record.job.started, record.job.jid};
      found_.damaged |= record.damaged;
      walk_cost_ += kCostOfJob + record.returns.size();
      if (query_.highstate) {
        found_.partial |= judge_again(storage_, record.returns, [&](const Return& answer) {
          return open.contains(answer.minion);
        });
      }
      for (Return& answer : record.returns) {
        if (counts(answer, record.job) && open.erase(answer.minion) > 0) {
          found_.returns.push_back(std::move(answer));
        }
      }
    });
    if (!enough()) return {};  // No job is left, so these never ran such a function.
    return {open.begin(), open.end()};
  }

  // Settles each minion that its newest `limit` returns suffice for, and gives the others.
  std::vector<std::string> look_at(std::span<const std::string> minions, size_t limit) {
    const Facts history = read_history(storage_, {.keys = minions, .limit = limit}, found_.damaged);
    found_.partial |= history.partial;
    std::map<std::string_view, MinionReturns> by_minion;
    for (std::span<const Fact> rest = history.facts; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && rest[count].key == rest.front().key) ++count;
      by_minion[rest.front().key] = {rest.first(count), count < limit, rest[count - 1].time};
      rest = rest.subspan(count);
    }
    // Nearly always the first candidate rules out the rest, whose loads then need no reading.
    compare(by_minion, 1);
    compare(by_minion, SIZE_MAX);

    std::vector<std::string> open;
    for (auto& [minion, own] : by_minion) {
      if (!own.whole && own.best_start <= own.oldest) {
        open.emplace_back(minion);
      } else if (own.best) {
        found_.returns.push_back(std::move(*own.best));
      }
    }
    return open;
  }

  // Compares up to `most` more candidates of each minion.
  void compare(std::map<std::string_view, MinionReturns>& by_minion, size_t most) {
    std::map<std::string, std::vector<Return>> candidates;  // By jid.
    for (auto& [minion, own] : by_minion) {
      for (size_t taken = 0;
           taken < most && !own.unread.empty() && own.unread.front().time >= own.best_start;
           own.unread = own.unread.subspan(1)) {
        Return answer = return_of(own.unread.front());
        if (!answer.functions.empty() && !passes(answer)) continue;
        candidates[own.unread.front().job].push_back(std::move(answer));
        ++taken;
      }
    }
    for (auto next = candidates.begin(); next != candidates.end();) {
      std::vector<std::string> jids;
      while (next != candidates.end() && jids.size() < kJobsAtOnce) jids.push_back(next++->first);
      for (const JobRecord& record : read_loads(storage_, jids)) {
        found_.partial |= record.partial;
        // A load goes with every return, so one that is not there has been lost.
        found_.damaged |= record.damaged || !(record.has_load || record.nocache);
        if (record.nocache || !record.has_load) continue;
        std::vector<Return>& returns = candidates[record.job.jid];
        if (query_.highstate) found_.partial |= judge_again(storage_, returns);
        found_.damaged |= query_.highstate && std::ranges::any_of(returns, needs_judging);
        for (Return& answer : returns) offer(by_minion[answer.minion], answer, record.job);
      }
    }
  }

  void offer(MinionReturns& own, Return& answer, const Job& job) {
    if (!counts(answer, job)) return;
    if (own.best && std::tie(job.started, job.jid) < std::tie(own.best_start, own.best->jid)) {
      return;
    }
    own.best = std::move(answer);
    own.best_start = job.started;
  }

  // A return that names no function is given its job's.
  bool counts(Return& answer, const Job& job) {
    if (answer.functions.empty()) answer.functions = job.functions;
    answer.kind = kind_within(kind_asked(job.functions, Value::trusted(job.arguments)), answer);
    if (query_.highstate && answer.kind != RunKind::kHighstate) return false;
    if (!passes(answer) || !functions_pass(job.functions, query_.functions, query_.all))
      return false;
    if (job.started <= future_) return true;
    // A wrong clock dated it, so it is not known to be later than any other.
    auto& [started, newest] = misdated_[answer.minion];
    if (job.started >= started) std::tie(started, newest) = std::tie(job.started, answer);
    return false;
  }

  bool passes(const Return& answer) const {
    // A runner's return bears its master's name.
    return std::ranges::none_of(answer.functions, runs_on_master) &&
           functions_pass(answer.functions, query_.functions, query_.all);
  }

  Storage& storage_;
  LatestQuery query_;
  Time future_;
  std::map<std::string, std::pair<Time, Return>> misdated_;  // By minion, with the job's start.
  Latest found_;
  Position walked_to_ = Position::newest();
  size_t walk_cost_ = kNegligibleCost;
};

}  // namespace

Latest latest(Cache& cache, const LatestQuery& query) {
  Storage& storage = cache.core().storage;
  const Time now = cache.core().now();
  Latest found = LatestSearch(storage, query, now).run();
  found.partial |= judge_again(storage, found.returns);
  found.damaged |= std::ranges::any_of(found.returns, needs_judging);
  const Doubts doubts = found.partial ? Doubts() : read_doubts(storage);
  found.damaged |= std::ranges::any_of(found.returns, [&](const Return& answer) {
    return doubts.cover_newest(answer.minion, answer.time);
  });
  std::erase_if(found.returns, [&](const Return& answer) {
    return (query.failed && answer.succeeded) ||
           (query.older_than && now - answer.time <= *query.older_than);
  });
  return found;
}

}  // namespace jobcache
