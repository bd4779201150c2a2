#include "bench/replay.hpp"

#include <algorithm>
#include <cmath>
#include <jobcache/ask.hpp>
#include <jobcache/files.hpp>
#include <jobcache/questions.hpp>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "bench/pool.hpp"
#include "bench/temporary_store.hpp"

namespace jobcache::bench {
namespace {

constexpr Duration kUsualStretch = 20 * kSecond;
constexpr Duration kShortestHistory = kMinute;
constexpr int64_t kBytesLikeOneWrite = 10'000;  // They take about as long as a write as such.
constexpr int64_t kBytesBesideReturn = 150;
constexpr double kBytesInSample = 6e6;

void stop_if_interrupted() {
  if (interrupted()) throw Error(Error::kFailed, "interrupted");
}

void import_source(Cache& cache, const Site& site, const ReplayOrder& order) {
  MapPacker arguments;
  arguments["source"].text(order.source);
  if (order.from) arguments["from"].text(*order.from);
  int64_t skipped = 0;
  ask(cache, "import", arguments.take(),
      {[&](std::string_view row) { skipped = Value::trusted(row)["skipped"].integer_or(0); },
       [&](std::string_view, int64_t done, int64_t) {
         stop_if_interrupted();
         site.progress("reading the source", done, 0);
       }});
  if (skipped == 0) return;
  log(site.master, LogLevel::kWarning,
      concat("the replay leaves out what cannot be read of the source (items: ",
             with_commas(skipped), "); `jobcache import` names them"));
}

// Keeps loads and returns without their jid and id, to give them others.
class Recordings {
 public:
  struct Place {
    int64_t offset = 0;
    int64_t size = 0;
    size_t entries = 0;
  };

  explicit Recordings(const std::string& folder)
      : file_(open((folder + "/recordings").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    if (!file_) throw failure("keep");
  }

  Place add(std::string_view message) {
    Packer rest;
    Place place{end_};
    for (const auto& [key, value] : Value::trusted(message).entries()) {
      if (key.text() == "jid" || key.text() == "id") continue;
      rest.value(key).value(value);
      ++place.entries;
    }
    place.size = std::ssize(rest.bytes());
    for (std::string_view left = rest.bytes(); !left.empty();) {
      const ssize_t written = pwrite(file_.get(), left.data(), left.size(), end_);
      if (written < 0) throw failure("keep");
      left.remove_prefix(written);
      end_ += written;
    }
    return place;
  }

  // A load has no `minion`.
  void get(const Place& place, std::string_view jid, std::string_view minion,
           std::string& out) const {
    Packer head;
    head.map(place.entries + (minion.empty() ? 1 : 2));
    // In the order in which a return that keeps only its outcome is stored, so that it stays the
    // same.
    if (!minion.empty()) head.string("id").string(minion);
    head.string("jid").string(jid);
    out = head.bytes();
    out.resize(out.size() + place.size);
    char* rest = out.data() + head.bytes().size();
    if (pread(file_.get(), rest, place.size, place.offset) != place.size) throw failure("read");
  }

 private:
  static Error failure(std::string_view action) {
    return {Error::kFailed, plugin::system_failure(action, "the replay's file in TMPDIR").what()};
  }

  plugin::Fd file_;
  int64_t end_ = 0;
};

class Replay final : public Traffic {
 public:
  Replay(TemporaryStore& store, const Site& site, const ReplayOrder& order)
      : recordings_(store.folder()) {
    read_history(store, site);
    share_out(order.scaled ? site.minions : std::max<int64_t>(std::ssize(own_minions_), 1));
    plan_peak(site.duration.value_or(kUsualStretch));
    for (size_t stream = 0; stream < streams.size(); ++stream) plan_stream(stream);
    record(store.cache());
  }

  // A copy's name starts like the original's, which a store finds again in the minion's states.
  std::string minion(const Arrival& arrival) const override {
    const std::string& name = returns_[arrival.model].minion->first;
    return arrival.copy == 0 ? name : concat(name, ".copy", arrival.copy);
  }

  std::string load(const PlannedJob& job, std::string_view jid) const override {
    std::string out;
    recordings_.get(loads_.at(job.model), jid, {}, out);
    return out;
  }

  void make_return(const PlannedJob& /*job*/, const Arrival& arrival, std::string_view jid,
                   std::string& out) const override {
    recordings_.get(payloads_.at(arrival.model), jid, minion(arrival), out);
  }

  // A job's returns come no faster than in the history, nor than a burst's.
  std::vector<Burst> peak_of(double times) const override {
    std::vector<Burst> bursts;
    for (const auto& [number, played] : peak_jobs_) {
      const PastJob& job = jobs_[number];
      const Duration span =
          std::max(played.last - played.first, burst_of(times * played.returns, job.runs_states));
      bursts.push_back({job.stream, played.first, span, times * played.weight});
    }
    return bursts;
  }

 private:
  using Copies = std::map<std::string, int32_t>;  // How many minions play each of the history's.

  struct PastReturn {
    Time time;
    size_t job;
    Copies::const_iterator minion;
    int64_t size;
    double weight;
  };

  struct PastJob {
    std::string jid;
    Origin origin;
    bool runs_states = false;
    bool highstate = false;
    size_t stream = 0;

    // Each minion that plays it has a job of its own.
    bool is_local() const { return origin == Origin::kScheduled || origin == Origin::kSaltCall; }
  };

  // The part of a past job that is in the peak, with all its copies.
  struct PeakJob {
    Time first = 0;
    Time last = 0;
    double returns = 0;
    double weight = 0;
  };

  static int32_t copies_of(const PastReturn& past) { return past.minion->second; }

  void read_history(TemporaryStore& store, const Site& site) {
    std::map<std::string, Duration> retentions = store.retentions();
    std::map<std::tuple<Duration, bool, bool>, size_t> stream_numbers;
    jobs(store.cache(), {.filter = {.all = true}, .limit = 0}, [&](const ListedJob& listed) {
      PastJob job{listed.job.jid, listed.job.origin};
      Copies& names = job.origin == Origin::kRunner ? masters_ : own_minions_;
      store.cache().returns(job.jid, {}, [&](const Return& each) {
        stop_if_interrupted();
        job.runs_states |= each.states.ok + each.states.changed + each.states.failed > 0;
        job.highstate |= each.kind == RunKind::kHighstate;
        returns_.push_back({each.time, jobs_.size(), names.emplace(each.minion, 1).first, each.size,
                            static_cast<double>(each.stored_size + kBytesBesideReturn)});
      });
      const Duration keep = retentions[job.jid];
      const auto [found, is_new] =
          stream_numbers.emplace(std::tuple(keep, job.is_local(), job.runs_states), streams.size());
      if (is_new) streams.push_back({keep});
      job.stream = found->second;
      jobs_.push_back(std::move(job));
      site.progress("sorting the source", std::ssize(returns_), 0);
    });
    if (returns_.empty()) throw Error(Error::kInvalid, "the source holds no returns to replay");
    std::ranges::sort(returns_, {}, &PastReturn::time);
    history = std::max(returns_.back().time - returns_.front().time, kShortestHistory);
  }

  // By hash, since names that are close together tend to have one role.
  void share_out(int64_t wanted) {
    minions = wanted;
    std::multimap<uint64_t, int32_t*> shuffled;
    for (auto& [name, copies] : own_minions_) shuffled.emplace(hash(name), &copies);
    int64_t left = std::ssize(shuffled);
    for (const auto& [order, copies] : shuffled) {
      *copies = static_cast<int32_t>(wanted / left--);
      wanted -= *copies;
    }
  }

  void plan_peak(Duration stretch) {
    const auto work = [this](size_t i) {
      return copies_of(returns_[i]) * (kBytesLikeOneWrite + returns_[i].size);
    };
    std::pair<size_t, size_t> busiest;
    int64_t most = 0;
    int64_t sum = 0;
    for (size_t first = 0, end = 0; first < returns_.size(); sum -= work(first++)) {
      while (end < returns_.size() && returns_[end].time - returns_[first].time < stretch) {
        sum += work(end++);
      }
      if (sum > std::exchange(most, std::max(most, sum))) busiest = {first, end};
    }
    std::vector<int32_t> chosen;
    for (size_t i = busiest.first; i < busiest.second; ++i) {
      const PastReturn& past = returns_[i];
      PeakJob& job = peak_jobs_.try_emplace(past.job, PeakJob{past.time}).first->second;
      job.last = past.time;
      job.returns += copies_of(past);
      job.weight += copies_of(past) * past.weight;
      chosen.push_back(i);
    }
    peak = schedule_of(chosen, INFINITY);
  }

  // Its sample is its newest returns: ones far apart would share fewer bases than they really do.
  void plan_stream(size_t number) {
    std::vector<int32_t> chosen;
    double weight = 0;
    Duration age = 0;
    for (size_t i = returns_.size(); i-- > 0;) {
      const PastReturn& past = returns_[i];
      if (jobs_[past.job].stream != number) continue;
      if (weight < kBytesInSample) chosen.push_back(i);
      weight += past.weight * copies_of(past);
      age = returns_.back().time - past.time;
    }
    Stream& stream = streams[number];
    // A source that has expired these early holds less of their history than of the others'.
    const Duration span =
        stream.keep == kForever ? history : std::min(history, std::max(age, stream.keep));
    stream.weight_per_second = weight * kSecond / span;
    stream.weight_held = weight * stream.keep / span;
    stream.sprint = stream.sample = schedule_of(chosen, kBytesInSample);
  }

  // A return keeps its time, and its copies follow at the pace of a burst.
  Schedule schedule_of(std::vector<int32_t> chosen, double most_weight) {
    std::map<size_t, int64_t> added;  // To each job.
    for (const int32_t i : chosen) {
      added[returns_[i].job] += std::max(copies_of(returns_[i]) - 1, 0);
    }
    Schedule schedule;
    std::map<std::pair<size_t, int32_t>, size_t> planned;
    double weight = 0;
    for (int32_t copy = 0; !chosen.empty() && weight < most_weight; ++copy) {
      std::erase_if(chosen, [&](int32_t i) { return copies_of(returns_[i]) <= copy; });
      for (const int32_t i : chosen) {
        const PastReturn& past = returns_[i];
        const PastJob& job = jobs_[past.job];
        const auto [found, is_new] =
            planned.emplace(std::pair(past.job, job.is_local() ? copy : 0), schedule.jobs.size());
        const bool published = job.origin == Origin::kPublished;
        if (is_new) {
          schedule.jobs.push_back({job.stream, past.job, published, published && job.highstate});
        }
        const Duration burst = copy == 0 ? 0 : burst_of(added[past.job], job.runs_states);
        schedule.add({past.time + moment_within(burst, schedule.arrivals.size()), found->second, i,
                      copy, past.weight});
        weight += past.weight;
        payloads_[i];
      }
    }
    schedule.put_in_order();
    return schedule;
  }

  // Fetches what the schedules have named.
  void record(Cache& cache) {
    std::map<size_t, std::map<std::string, Recordings::Place*>> wanted;
    for (auto& [i, place] : payloads_) wanted[returns_[i].job][returns_[i].minion->first] = &place;
    for (const auto& job : wanted) {
      stop_if_interrupted();
      const std::string& jid = jobs_[job.first].jid;
      if (const auto load = cache.load(jid)) loads_[job.first] = recordings_.add(load->payload);
      std::vector<std::string> names;
      for (const auto& [name, place] : job.second) names.push_back(name);
      cache.returns(jid, names, [&](const Return& each) {
        *job.second.at(each.minion) = recordings_.add(each.payload);
      });
    }
  }

  Recordings recordings_;
  Copies own_minions_;
  Copies masters_;  // Runners do not grow with the fleet.
  std::vector<PastJob> jobs_;
  std::vector<PastReturn> returns_;  // Oldest first.
  std::map<size_t, PeakJob> peak_jobs_;
  std::map<size_t, Recordings::Place> loads_;
  std::map<int32_t, Recordings::Place> payloads_;
};

}  // namespace

std::unique_ptr<Traffic> replayed_traffic(const Site& site, const ReplayOrder& order) {
  const DeferredSignals signals;
  TemporaryStore store(site.master);
  import_source(store.cache(), site, order);
  return std::make_unique<Replay>(store, site, order);
}

}  // namespace jobcache::bench
