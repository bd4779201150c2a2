#include "questions/batch.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "questions/filter.hpp"
#include "salt/target.hpp"
#include "storage/job_walker.hpp"
#include "storage/opening_ping.hpp"

namespace jobcache {
namespace {

constexpr Duration kAfterWholePing = kMinute;  // From a ping's last answer to the first slice.
constexpr Duration kUsualPingTimeout = 20 * kSecond;  // Salt's timeout and gather_job_timeout.

std::vector<std::string> not_among(const std::vector<std::string>& names,
                                   const std::vector<std::string>& others) {
  std::vector<std::string> rest;
  std::ranges::set_difference(names, others, std::back_inserter(rest));
  return rest;
}

// Deals one user's slices of one command out to the fewest pings that can explain them. So a ping
// that somebody sent in the middle of a batch opens nothing.
class BatchSearch {
 public:
  BatchSearch(Storage& storage, std::span<const Launch> launches, const Launch& sample)
      : storage_(storage) {
    for (const auto& [job, command] : launches) {
      if (job.user != sample.job.user) continue;
      if (is_ping(job)) pings_.push_back(&job);
      if (command == sample.command && may_be_slice(job)) {
        slices_.push_back({&job, names_in_target(job.target_type, job.targets)});
      }
    }
    while (!deal()) continue;
  }

  std::optional<InferredBatch> batch_of(const std::string& jid) {
    for (const auto& entry : batches_) {
      const size_t place = entry.first;
      const Batch& batch = entry.second;
      InferredBatch found{record_of(place)};
      for (const Slice* slice : batch.slices) found.slices.push_back(slice->job->jid);
      if (found.slices.empty()) continue;
      const bool member = found.ping.job.jid == jid || std::ranges::count(found.slices, jid) > 0;
      const auto stray = std::ranges::find_if(strays_, [&](const Slice* slice) {
        return (member || slice->job->jid == jid) && interrupts(*slice, batch, found.ping);
      });
      if (!member && stray == strays_.end()) continue;
      found.ambiguous = stray != strays_.end() || has_rival(place, batch);
      return found;
    }
    return std::nullopt;
  }

 private:
  struct Slice {
    const Job* job;
    std::vector<std::string> minions;
  };
  struct Batch {
    std::set<std::string_view> left;
    std::vector<const Slice*> slices;
    std::set<size_t> shared_with;  // The other batches that one of its slices would have fitted.
  };

  const JobRecord& record_of(size_t ping) {
    const auto [at, is_new] = records_.try_emplace(ping);
    if (is_new) at->second = read_job(storage_, pings_[ping]->jid).value_or(JobRecord());
    return at->second;
  }

  static bool reached(const JobRecord& ping, const std::string& minion) {
    return std::ranges::binary_search(ping.expected, minion) || ping.return_from(minion) != nullptr;
  }

  bool may_open(size_t ping, const Slice& first) {
    const Time gap = first.job->started - pings_[ping]->started;
    if (gap < 0 || gap > kAfterShortPing || pings_[ping] == first.job) return false;
    const JobRecord& record = record_of(ping);
    return !record.complete() || first.job->started - record.updated <= kAfterWholePing;
  }

  // False if it found another ping that opens a batch, and must begin again.
  bool deal() {
    strays_.clear();
    for (auto& [ping, batch] : batches_) {
      const JobRecord& record = record_of(ping);
      batch = {{record.expected.begin(), record.expected.end()}};
      for (const Return& answer : record.returns) batch.left.insert(answer.minion);
    }
    for (const Slice& slice : slices_) {
      std::vector<size_t> fitting;
      for (const auto& [ping, batch] : batches_) {
        const auto is_left = [&own = batch](const auto& name) { return own.left.contains(name); };
        if (std::ranges::all_of(slice.minions, is_left) &&
            (!batch.slices.empty() || may_open(ping, slice))) {
          fitting.push_back(ping);
        }
      }
      if (fitting.empty()) {
        if (open_batch_for(slice)) return false;
        strays_.push_back(&slice);
        continue;
      }
      Batch& newest = batches_[fitting.back()];
      newest.slices.push_back(&slice);
      newest.shared_with.insert(fitting.begin(), fitting.end() - 1);
      for (const std::string& minion : slice.minions) newest.left.erase(minion);
    }
    return true;
  }

  bool open_batch_for(const Slice& slice) {
    const auto start = [](const Slice& each) { return each.job->started; };
    size_t ping =
        std::ranges::upper_bound(pings_, slice.job->started, {}, &Job::started) - pings_.begin();
    while (ping-- > 0 && slice.job->started - pings_[ping]->started <= kDay) {
      const Slice& next = *std::ranges::lower_bound(slices_, pings_[ping]->started, {}, start);
      if (batches_.contains(ping) || !(may_open(ping, slice) || may_open(ping, next))) continue;
      const auto was_pinged = [&](const auto& minion) { return reached(record_of(ping), minion); };
      if (std::ranges::all_of(slice.minions, was_pinged)) return batches_.try_emplace(ping).second;
    }
    return false;
  }

  // The same command on one of a batch's minions, while that ran.
  static bool interrupts(const Slice& stray, const Batch& batch, const JobRecord& ping) {
    return stray.job != batch.slices.back()->job && stray.job->jid != ping.job.jid &&
           stray.job->started >= ping.job.started &&
           stray.job->started <= batch.slices.back()->job->started &&
           std::ranges::any_of(stray.minions,
                               [&](const auto& name) { return reached(ping, name); });
  }

  bool has_rival(size_t own, const Batch& batch) {
    for (const auto& [ping, other] : batches_) {
      const bool shared = batch.shared_with.contains(ping) || other.shared_with.contains(own);
      if (shared && !other.slices.empty() &&
          other.slices.back()->job->started > pings_[own]->started &&
          batch.slices.back()->job->started > pings_[ping]->started) {
        return true;
      }
    }
    // A wider ping that was under way at the same time may be the real opening.
    const Slice& first = *batch.slices.front();
    for (size_t ping = own; ping-- > 0;) {
      if (first.job->started - pings_[ping]->started > kUsualPingTimeout) break;
      const JobRecord& rival = record_of(ping);
      const auto was_pinged = [&](const auto& minion) { return reached(rival, minion); };
      if (!batches_.contains(ping) && (!rival.complete() || rival.updated > pings_[own]->started) &&
          std::ranges::all_of(first.minions, was_pinged) &&
          !not_among(rival.expected, record_of(own).expected).empty()) {
        return true;
      }
    }
    return false;
  }

  Storage& storage_;
  std::vector<const Job*> pings_;  // Oldest first, as are the slices. Named below by their places.
  std::vector<Slice> slices_;
  std::vector<const Slice*> strays_;  // Of no batch.
  std::map<size_t, JobRecord> records_;
  std::map<size_t, Batch> batches_;
};

}  // namespace

std::vector<Launch> launches_between(Storage& storage, Time first, Time last) {
  std::vector<Launch> launches;
  JobWalker walker(storage);
  const JobRange range{.after = {std::max<Time>(first, 0) - 1, "\xff"},
                       .last = Position{last + 1, {}}};
  walker.for_each_page(range, [&](std::vector<Place>& page) {
    const std::vector<Fact> loads = walker.read(page, kinds(Kind::kLoad));
    for (const Place& place : page) {
      for (const Fact& load : facts_of(loads, place)) {
        Job job = job_of(load);
        const bool launched = job.origin == Origin::kPublished || job.origin == Origin::kRunner;
        if (launched && job.started >= first && functions_pass(job.functions, {}, false)) {
          launches.push_back({std::move(job), load.digest});
        }
      }
    }
    return true;
  });
  return launches;
}

bool may_be_slice(const Job& job) {
  return job.origin == Origin::kPublished && job.target_type == "list" && !job.targets.empty();
}

std::optional<InferredBatch> infer_batch(Storage& storage, std::span<const Launch> launches,
                                         const Launch& member) {
  if (may_be_slice(member.job)) {
    if (auto batch = BatchSearch(storage, launches, member).batch_of(member.job.jid)) return batch;
  }
  if (!is_ping(member.job)) return std::nullopt;
  std::set<uint64_t> tried;
  for (const Launch& next : launches) {
    const Duration gap = next.job.started - member.job.started;
    if (gap > 0 && gap <= kAfterShortPing && next.job.user == member.job.user &&
        may_be_slice(next.job) && tried.insert(next.command).second) {
      if (auto batch = BatchSearch(storage, launches, next).batch_of(member.job.jid)) return batch;
    }
  }
  return std::nullopt;
}

}  // namespace jobcache
