#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <set>
#include <thread>

#include "core.hpp"
#include "questions/status.hpp"

namespace jobcache {
namespace {

constexpr Duration kShortestPause = 10 * kMillisecond;
constexpr Duration kIdlePause = 200 * kMillisecond;
constexpr Duration kLongestPause = 2 * kSecond;
// A master announces a return before it stores it, so a rollout can end just ahead of its last
// return.
constexpr Duration kLastReturnsLag = 2 * kSecond;
constexpr int kPausePerWork = 5;  // So that polling a huge job leaves the store to its writers.

// When the feed has news of the jobs, a poll reads them whole and compares them with what it has
// seen. Times would not do: returns drained from a spool arrive late, bearing old ones.
class Waiter {
 public:
  Waiter(Core& core, const StatusQuery& query, const Patience& patience)
      : core_(core), query_(query), patience_(patience), reader_(core) {}

  std::vector<Status> run() {
    const Time began = steady_time();
    grace_began_ = last_change_ = began;
    for (Duration pause = kShortestPause;; pause = std::min(2 * pause, kIdlePause)) {
      const Time before = steady_time();
      poll();
      const Time now = steady_time();
      if (patience_.on_poll) patience_.on_poll(progress_);
      if (fails_fast() || is_over(before)) return std::move(statuses_);
      if (patience_.timeout && now - began >= *patience_.timeout) return give_up(before);

      Duration rest = std::clamp(kPausePerWork * reading_took_, pause, kLongestPause);
      if (patience_.timeout) rest = std::min(rest, *patience_.timeout - (now - began));
      std::this_thread::sleep_for(std::chrono::microseconds(rest));
    }
  }

 private:
  bool fails_fast() {
    if (!patience_.fail_fast || !progress_.outage.empty()) return false;
    bool any = false;
    for (Status& status : statuses_) {
      if (status.failed.empty() && status.conflicting.empty() && !status.reused && !status.drifted)
        continue;
      status.verdict = Verdict::kFailed;
      any = true;
    }
    return any;
  }

  std::vector<Status> give_up(Time polled) {
    if (statuses_.empty()) throw Error(Error::kUnavailable, progress_.outage);
    for (Status& status : statuses_) {
      if (is_settled(polled) || status.verdict >= Verdict::kIncomplete) continue;
      status.unsettled = true;
      status.verdict = Verdict::kIncomplete;
    }
    return std::move(statuses_);
  }

  bool has_news() {
    std::vector<FactId> changes = core_.storage.unshipped(Space::kJobs);
    FeedPage page = core_.storage.feed(cursor_);
    cursor_ = page.more ? core_.storage.feed("").cursor : page.cursor;
    std::ranges::move(page.changes, std::back_inserter(changes));
    return page.too_old || page.more || std::ranges::any_of(changes, [this](const FactId& change) {
             // Any new job may belong to a rollout.
             return jobs_read_.contains(change.job) || (query_.run && change.kind == Kind::kLoad);
           });
  }

  // Time alone can change a status too, as when a job is abandoned.
  bool is_worth_reading() {
    try {
      return has_news() || !progress_.outage.empty() || steady_time() - last_read_ >= kLongestPause;
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable) throw;
      return true;  // The spool may know the jobs.
    }
  }

  void poll() {
    reading_took_ = 0;
    if (!is_worth_reading()) return;
    progress_.outage.clear();
    try {
      const Time before = last_read_ = steady_time();
      const std::vector<Rollout> rollouts = read_rollouts(reader_, core_, query_);
      for (const Rollout& rollout : rollouts) {
        for_each_in(rollout, [&](const Rollout& job) { jobs_read_.insert(job.record.job.jid); });
      }
      std::vector<Status> statuses = statuses_of(rollouts, query_);
      if (std::ranges::any_of(statuses, &Status::partial)) {
        progress_.outage = "the store is unreachable";
      } else {
        reading_took_ = steady_time() - before;
      }
      for (size_t i = 0; patience_.on_return && i < rollouts.size(); ++i) {
        for_each_in(rollouts[i], [&](const Rollout& job) {
          deliver(job.record.returns, statuses[i].ignored, delivered_[job.record.job.jid]);
        });
      }
      learn(std::move(statuses));
    } catch (const Error& error) {
      if (error.code() != Error::kUnavailable || in_callback_) throw;
      progress_.outage = error.what();
    }
    if (progress_.outage.empty()) return;

    // When the store is back, the other masters need time to drain what they spooled.
    grace_began_ = last_change_ = steady_time();
    for (Status& status : statuses_) {
      status.partial = true;
      status.verdict = Verdict::kUnreachable;
    }
  }

  void deliver(const std::vector<Return>& returns, const std::vector<std::string>& ignored,
               std::set<std::string>& delivered) {
    std::vector<Return> fresh;
    for (const Return& answer : returns) {
      if (!delivered.contains(answer.minion) &&
          !std::ranges::binary_search(ignored, answer.minion)) {
        fresh.push_back(answer);
      }
    }
    const bool partial = with_payloads(core_.storage, fresh, [&](Return& answer) {
      delivered.insert(answer.minion);
      in_callback_ = true;
      patience_.on_return(answer);
      in_callback_ = false;
    });
    if (partial) {
      progress_.outage = "the store is unreachable";
    } else {
      // What did not come is damaged, and has been reported once.
      for (Return& answer : fresh) delivered.insert(std::move(answer.minion));
    }
  }

  void learn(std::vector<Status> statuses) {
    // What the store last said tells more than the spool alone.
    const bool partial = statuses.front().partial;
    if (partial && heard_store_) return;
    heard_store_ = !partial;

    statuses_ = std::move(statuses);
    int64_t returned = 0;
    int64_t missing = 0;
    for (const Status& status : statuses_) {
      returned += std::ssize(status.succeeded) + std::ssize(status.failed);
      missing += std::ssize(status.missing);
    }
    if (returned != progress_.returned || returned + missing != progress_.expected) {
      last_change_ = steady_time();
    }
    progress_.returned = returned;
    progress_.expected = returned + missing;
  }

  bool is_settled(Time polled) const {
    return patience_.settle <= 0 || polled - last_change_ >= patience_.settle;
  }

  // Judged by when the poll began: only then has it seen all that was written in time.
  bool is_over(Time polled) const {
    if (!progress_.outage.empty() || !is_settled(polled)) return false;
    return std::ranges::all_of(statuses_, [&](const Status& status) {
      if (status.known && status.nocache) return true;
      if (!status.expected_known) return polled - grace_began_ >= patience_.grace;
      if (status.awaited) return false;
      return status.missing.empty() ||
             polled - last_change_ >= std::min(patience_.grace, kLastReturnsLag);
    });
  }

  Core& core_;
  const StatusQuery& query_;
  const Patience& patience_;
  RolloutReader reader_;
  std::vector<Status> statuses_;
  std::map<std::string, std::set<std::string>> delivered_;  // By jid.
  std::string cursor_;
  std::set<std::string> jobs_read_{query_.jids.begin(), query_.jids.end()};
  Time last_read_ = 0;
  Progress progress_;
  Time grace_began_ = 0;
  Time last_change_ = 0;
  Duration reading_took_ = 0;
  bool heard_store_ = false;
  bool in_callback_ = false;
};

}  // namespace

std::vector<Status> wait(Cache& cache, const StatusQuery& query, const Patience& patience) {
  return Waiter(cache.core(), query, patience).run();
}

}  // namespace jobcache
