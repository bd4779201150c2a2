#include "mirrors/outlets.hpp"

#include <algorithm>
#include <deque>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "mirrors/sink.hpp"
#include "spool/store_outlet.hpp"
#include "storage/mirror_filter.hpp"

namespace jobcache {
namespace {

// Feeds a sink in order, and at the pace that it asks for.
class SinkOutlet : public Outlet {
 public:
  SinkOutlet(const MirrorQueue& mirror, Store& store)
      : mirror_(mirror), store_(store), sink_(store) {}

  Store& store() override { return store_; }
  bool is_paused() const override { return steady_time() < paused_until_; }
  Step take(Generation& generation, std::span<const Record> batch) override;

 private:
  const MirrorQueue& mirror_;
  Store& store_;
  Sink sink_;
  Time paused_until_ = 0;
  int failures_ = 0;  // In a row.
};

Outlet::Step SinkOutlet::take(Generation& generation, std::span<const Record> batch) {
  std::vector<std::string> jobs;
  for (const Record& record : batch) {
    if (record.fact.space == Space::kJobs) jobs.push_back(record.fact.job);
  }
  sort_distinct(jobs);
  const std::vector<Fact> loads = mirror_.read_loads(jobs);

  std::deque<Fact> facts;
  std::vector<Message> messages;
  std::vector<size_t> places;
  for (size_t i = 0; i < batch.size(); ++i) {
    Record record = batch[i];
    const auto found = std::ranges::lower_bound(loads, record.fact.job, {}, &Fact::job);
    const Fact* load = found != loads.end() && found->job == record.fact.job ? &*found : nullptr;
    // If its job has expired meanwhile, the message is sent rather than lost.
    if (!is_sent(mirror_.settings, record.fact, load, load != nullptr)) continue;
    auto fact = read_intact(generation, std::move(record));
    if (!fact) continue;
    messages.push_back({&facts.emplace_back(std::move(*fact)), load});
    places.push_back(i);
  }
  if (messages.empty()) return {batch.size(), std::ssize(batch)};

  const Delivery delivery = sink_.send(messages);
  Step step{delivery.taken < places.size() ? places[delivery.taken] : batch.size()};
  step.delivered = static_cast<int64_t>(step.done);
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

}  // namespace

void load_mirror(const Mirror& mirror, const Options& options, LogLines& log,
                 std::optional<Store>& store) {
  if (!mirror.problem.empty()) throw Error(Error::kInvalid, mirror.problem);
  if (store.emplace(mirror.url, options, log, mirror.options).plugin().is_sink()) return;
  if (!has_filter(mirror)) return;
  store.reset();
  throw Error(Error::kInvalid,
              concat("the mirror ", shown_name(mirror, options),
                     " is a store, which gets everything; 'when' and 'send' are for sinks"));
}

Outlet& outlet_of(MirrorQueue& mirror, const Options& options) {
  if (mirror.outlet) return *mirror.outlet;
  load_mirror(mirror.settings, options, mirror.log, mirror.store);
  Store& store = mirror.store.value();
  if (store.plugin().is_sink()) {
    mirror.outlet = std::make_unique<SinkOutlet>(mirror, store);
  } else {
    mirror.outlet = std::make_unique<StoreOutlet>(store);
  }
  return *mirror.outlet;
}

}  // namespace jobcache
