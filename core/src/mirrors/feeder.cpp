#include "mirrors/feeder.hpp"

#include <algorithm>
#include <deque>

#include "base/sorting.hpp"
#include "base/units.hpp"
#include "mirrors/mirror_filter.hpp"

namespace jobcache {

bool Feeder::is_paused() const { return steady_time() < paused_until_; }

Feeder::Step Feeder::feed(Generation& generation, std::span<const Record> batch) {
  std::vector<std::string> jobs;
  for (const Record& record : batch) {
    if (record.fact.space == Space::kJobs) jobs.push_back(record.fact.job);
  }
  sort_distinct(jobs);
  const std::vector<Fact> loads = read_loads_(jobs);

  std::deque<Fact> facts;
  std::vector<Message> messages;
  std::vector<size_t> places;
  for (size_t i = 0; i < batch.size(); ++i) {
    Record record = batch[i];
    const auto found = std::ranges::lower_bound(loads, record.fact.job, {}, &Fact::job);
    const Fact* load = found != loads.end() && found->job == record.fact.job ? &*found : nullptr;
    if (!is_sent(mirror_, record.fact, load, true)) continue;
    auto fact = read_intact(generation, std::move(record));
    if (!fact) continue;
    messages.push_back({&facts.emplace_back(std::move(*fact)), load});
    places.push_back(i);
  }
  if (messages.empty()) return {batch.size()};

  const Delivery delivery = sink_.send(messages);
  Step step{delivery.taken < places.size() ? places[delivery.taken] : batch.size()};
  paused_until_ = steady_time() + delivery.pause;
  if (delivery.taken > 0) failures_ = 0;
  if (!delivery.error) return step;
  // Only a sink that was written for a queue means one message by FAILED.
  const Error::Code code = delivery.error->code();
  if (delivery.rejected || (code == Error::kFailed && store_.plugin().is_queued())) {
    step.cause = delivery.error->what();
    step.rejected = delivery.rejected;
  } else if (++failures_ > 1 || code != Error::kUnavailable) {  // One "slow down" is no outage.
    step.outage = delivery.error;
  }
  return step;
}

}  // namespace jobcache
