#include "bench/playback.hpp"

#include <algorithm>
#include <jobcache/questions.hpp>
#include <map>

#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/scratch.hpp"

namespace jobcache::bench {
namespace {

constexpr Duration kLongestFilling = 5 * kSecond;
constexpr Duration kLongestSprint = 2 * kSecond;
constexpr Duration kFollowersPause = 200 * kMillisecond;
constexpr int64_t kHopelessInPatiences = 6;
constexpr size_t kReturnsInBackdatedWrite = 50;

// False if the benchmark ends first.
bool sleep_until(const Worker& worker, Duration due) {
  for (Duration left = 0; worker.goes_on(); pause_for(std::min(left, 50 * kMillisecond))) {
    left = due - worker.elapsed() / 1000;
    if (left <= 0) return true;
  }
  return false;
}

}  // namespace

Playback::Playback(const Options& store, const Site& site, const Traffic& traffic,
                   const Schedule& schedule)
    : store_(store),
      site_(site),
      traffic_(traffic),
      schedule_(schedule),
      jids_(schedule.jobs.size()),
      stored_(schedule.arrivals.size()) {}

std::vector<std::string> Playback::minions_of(const PlannedJob& job) const {
  std::vector<std::string> minions;
  for (const size_t i : job.arrivals) minions.push_back(traffic_.minion(schedule_.arrivals[i]));
  return minions;
}

void Playback::begin_job(Cache& cache, Worker& worker, size_t number) {
  const PlannedJob& job = schedule_.jobs[number];
  std::string jid;
  worker.persist([&] { jid = cache.new_jid(); });
  if (job.published) {
    worker.persist([&] { cache.save_load(jid, traffic_.load(job, jid), minions_of(job)); });
  }
  jids_[number] = *time_of_jid(jid);
}

void Playback::work(Worker& worker, bool paced) {
  Cache cache(store_);
  worker.persist([&] { cache.new_jid(); });  // Only a write opens a store for writing.
  worker.start();
  Board& board = board_[0];
  const auto await = [&](size_t i) {
    return sleep_until(worker, paced ? schedule_.arrivals[i].due : 0);
  };
  std::string payload;
  for (size_t i = 0; (i = board.next++) < schedule_.arrivals.size();) {
    const Arrival& arrival = schedule_.arrivals[i];
    const PlannedJob& job = schedule_.jobs[arrival.job];
    if (!await(job.arrivals[0])) return;
    if (i == job.arrivals[0]) begin_job(cache, worker, arrival.job);
    while (jids_[arrival.job] == 0 && worker.goes_on()) pause_for(kMillisecond / 10);
    const std::string jid = jid_of(jids_[arrival.job]);
    traffic_.make_return(job, arrival, jid, payload);
    if (!await(i)) return;

    worker.persist([&] { cache.save_return(payload); });
    if (site_.master.list_end_times) {
      worker.persist([&] { cache.save_end_time(jid, salt_time(system_time())); });
    }
    stored_[i] = true;
    const Duration since_start = worker.elapsed() / 1000;
    const Duration latency = paced ? since_start - arrival.due : 0;
    worker.record(1, latency * 1000);
    board.watched_stored += &job == watched_ ? 1 : 0;
    if (paced ? latency / kHopelessInPatiences > site_.patience : since_start > kLongestSprint) {
      board.next = stored_.size();
    }
  }
}

// As the Salt engine does. It ends when it has taken in the workers' last write.
void Playback::follow(Worker& worker) {
  Cache cache(store_);
  worker.start();
  for (bool last = false; !last && worker.goes_on();) {
    const auto workers_ended = [this] { return board_[0].workers_done == site_.workers; };
    const Time end = steady_time() + kFollowersPause;
    while (!(last = workers_ended()) && steady_time() < end) pause_for(kMillisecond);
    catch_up(cache, worker);
  }
}

// As an operator on another master. Asking sooner would only slow the workers.
void Playback::watch(Worker& worker) {
  Cache cache(store_);
  worker.start();
  Board& board = board_[0];
  const int64_t returns = std::ssize(watched_->arrivals);
  while (board.watched_stored < returns && board.workers_done < site_.workers) {
    if (!worker.goes_on()) return;
    pause_for(2 * kMillisecond);
  }
  if (board.watched_stored < returns) return;
  const StatusQuery query{.jids = {jid_of(jids_[watched_ - schedule_.jobs.data()])}};
  for (const Time end = steady_time() + site_.patience; steady_time() < end && worker.goes_on();) {
    Status seen;
    worker.persist([&] { seen = status(cache, query)[0]; });
    if (std::ssize(seen.succeeded) + std::ssize(seen.failed) == returns) {
      board.watched_visible = worker.elapsed();
      return;
    }
    pause_for(10 * kMillisecond);
  }
}

std::vector<WorkerPool::Task> Playback::workers(bool paced) {
  std::vector<WorkerPool::Task> tasks;
  for (int64_t number = 0; number < site_.workers; ++number) {
    tasks.push_back({concat("writer-", number), [this, paced](Worker& worker) {
                       work(worker, paced);
                       ++board_[0].workers_done;
                     }});
  }
  tasks.push_back({"follower", [this](Worker& worker) { follow(worker); }});
  return tasks;
}

void Playback::run(WorkerPool& pool, std::string_view label) const {
  pool.run([&] { site_.progress(label, pool.count(), std::ssize(stored_)); });
}

Result Playback::at_pace() {
  for (const PlannedJob& job : schedule_.jobs) {
    const size_t most = watched_ == nullptr ? 0 : watched_->arrivals.size();
    if (job.highstate && job.arrivals.size() > most) watched_ = &job;
  }
  auto tasks = workers(true);
  if (watched_ != nullptr) tasks.push_back({"reader", [this](Worker& worker) { watch(worker); }});
  WorkerPool pool(std::move(tasks));
  run(pool, "at its pace");
  return pool.result("paced", 0, site_.workers);
}

Playback::Speed Playback::flat_out() {
  WorkerPool pool(workers(false));
  run(pool, "flat out");
  return {pool.result({}, 0, site_.workers).seconds, pool.result({}, site_.workers, 1).seconds};
}

void Playback::backdated() {
  const auto fill = [this](Worker& worker) {
    const std::vector<Arrival>& arrivals = schedule_.arrivals;
    const Time epoch = system_time() - arrivals.back().due - kMinute;
    Time now = epoch;
    Options options = store_;
    options.clock = [&now] { return now; };
    Cache cache(options);
    worker.start();
    for (size_t first = 0, end = 0; first < arrivals.size() && worker.goes_on(); first = end) {
      std::vector<std::string> payloads;
      for (; end < arrivals.size() && payloads.size() < kReturnsInBackdatedWrite; ++end) {
        const Arrival& arrival = arrivals[end];
        const PlannedJob& job = schedule_.jobs[arrival.job];
        now = epoch + arrival.due;
        if (end == job.arrivals[0]) begin_job(cache, worker, arrival.job);
        traffic_.make_return(job, arrival, jid_of(jids_[arrival.job]), payloads.emplace_back());
      }
      const std::vector<std::string_view> batch(payloads.begin(), payloads.end());
      worker.persist([&] { cache.save_returns(batch); });
      std::fill_n(&stored_[first], batch.size(), true);
      worker.record(std::ssize(batch), 0);
    }
  };
  WorkerPool pool({{"writer-0", fill}}, kLongestFilling);
  run(pool, "measuring room");
}

double Playback::weight_stored() const {
  double weight = 0;
  for (size_t i = 0; i < stored_.size(); ++i)
    weight += stored_[i] ? schedule_.arrivals[i].weight : 0;
  return weight;
}

std::optional<Visibility> Playback::visibility() const {
  if (watched_ == nullptr) return std::nullopt;
  const Duration first = schedule_.arrivals[watched_->arrivals.front()].due;
  const Duration last = schedule_.arrivals[watched_->arrivals.back()].due;
  Visibility seen{std::ssize(watched_->arrivals), last - first};
  if (const Nanoseconds visible = board_[0].watched_visible) seen.after = visible / 1000 - first;
  return seen;
}

int64_t Playback::count_lost(Cache& cache, size_t number) const {
  const PlannedJob& job = schedule_.jobs[number];
  const std::string jid = jid_of(jids_[number]);
  std::map<std::string, const Arrival*> unseen;
  for (const size_t i : job.arrivals) {
    if (stored_[i]) unseen[traffic_.minion(schedule_.arrivals[i])] = &schedule_.arrivals[i];
  }
  bool has_publish = !job.published;
  try {
    if (const auto load = job.published ? cache.load(jid) : std::nullopt) {
      has_publish =
          load->payload == traffic_.load(job, jid) && load->minions.size() == job.arrivals.size();
    }
    std::string written;
    cache.returns(jid, {}, [&](const Return& answer) {
      const auto found = unseen.find(answer.minion);
      if (found == unseen.end()) return;
      traffic_.make_return(job, *found->second, jid, written);
      if (answer.payload == written) unseen.erase(found);
    });
  } catch (const Error& error) {
    if (error.code() == Error::kUnavailable) throw;  // What else cannot be read is as good as lost.
  }
  return std::ssize(unseen) + (has_publish ? 0 : 1);
}

int64_t Playback::count_lost() const {
  const Shared<int64_t> lost;
  const auto check = [&](Worker& worker) {
    Cache cache(store_);
    for (size_t job = 0; job < jids_.size() && worker.goes_on(); ++job) {
      if (jids_[job] != 0) worker.persist([&] { lost[0] += count_lost(cache, job); });
      worker.record(std::ssize(schedule_.jobs[job].arrivals), 0);
    }
  };
  WorkerPool pool({{"read-back", check}});
  run(pool, "reading back");
  return lost[0];
}

}  // namespace jobcache::bench
