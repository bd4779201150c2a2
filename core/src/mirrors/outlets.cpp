#include "mirrors/outlets.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "mirrors/sink.hpp"
#include "spool/store_outlet.hpp"
#include "storage/mirror_filter.hpp"

namespace jobcache {
namespace {

using Place = std::pair<Time, int64_t>;  // When a generation was created, and an offset in it.

// Feeds a sink in order, and at the pace that it asks for.
class SinkOutlet : public Outlet {
 public:
  SinkOutlet(MirrorQueue& mirror, Store& store) : mirror_(mirror), store_(store), sink_(store) {}

  Store& store() override { return store_; }
  bool is_paused() const override { return steady_time() < paused_until_; }
  Step take(Generation& generation, std::span<const Record> batch) override;

 private:
  Step send(Generation& generation, std::span<const Record> batch);
  bool takes_another(const Generation& generation, const Record& refused);

  MirrorQueue& mirror_;
  Store& store_;
  Sink sink_;
  Time paused_until_ = 0;
  int failures_ = 0;            // In a row.
  bool was_refused_ = false;    // The last message, by JOBCACHE_PLUGIN_REFUSED.
  Time sound_until_ = 0;        // It has just shown that it does not refuse everything.
  size_t passed_over_ = 0;      // By the next trial.
  std::set<Place> sent_ahead_;  // As trials.
};

// A refused message is to blame only if the sink takes another, and then refuses this one again.
Outlet::Step SinkOutlet::take(Generation& generation, std::span<const Record> batch) {
  const Step step = send(generation, batch);
  if (!was_refused_ || step.cause) return step;
  const Time pause = paused_until_;
  const bool sound = takes_another(generation, batch[step.done]);
  if (sound) sound_until_ = steady_time() + 10 * kSecond;
  paused_until_ = sound ? 0 : pause;
  return sound ? Step{step.done, step.delivered} : step;
}

// Each trial reaches twice as far into the queue, to get past a run of bad messages.
bool SinkOutlet::takes_another(const Generation& generation, const Record& refused) {
  Queue& queue = mirror_.spool.queue();
  std::optional<std::pair<std::string, Record>> trial;
  size_t seen = 0;
  for (const std::string& name : queue.generations()) {
    auto other = name >= generation.name() ? queue.open(name, O_RDONLY) : std::nullopt;
    if (!other) continue;
    other->for_each(name == generation.name() ? refused.end : 0, [&](Record& record) {
      if (sent_ahead_.contains({other->header().created, record.offset})) return true;
      trial.emplace(name, std::move(record));
      return ++seen <= passed_over_;
    });
    if (seen > passed_over_) break;
  }
  passed_over_ = seen > passed_over_ ? 2 * passed_over_ + 1 : 0;
  auto holder = trial ? queue.open(trial->first, O_RDONLY) : std::nullopt;
  if (!holder) return false;
  send(*holder, {&trial->second, 1});
  if (failures_ > 0) return false;
  sent_ahead_.emplace(holder->header().created, trial->second.offset);
  passed_over_ = 0;
  return true;
}

Outlet::Step SinkOutlet::send(Generation& generation, std::span<const Record> batch) {
  was_refused_ = false;
  std::vector<std::string> jobs;
  for (const Record& record : batch) {
    if (record.fact.kind == Kind::kReturn) jobs.push_back(record.fact.job);
  }
  sort_distinct(jobs);
  const std::vector<Fact> loads = mirror_.read_loads(jobs);

  std::deque<Fact> facts;
  std::vector<Message> messages;
  std::vector<size_t> places;
  for (size_t i = 0; i < batch.size(); ++i) {
    Record record = batch[i];
    if (sent_ahead_.contains({generation.header().created, record.offset})) continue;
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
  was_refused_ = delivery.refused;
  if (delivery.refused && steady_time() < sound_until_) {
    step.cause = delivery.error->what();
    step.rejected = true;
    paused_until_ = 0;
  } else if (delivery.rejected || (code == Error::kFailed && store_.plugin().is_queued())) {
    step.cause = delivery.error->what();
    step.rejected = delivery.rejected;
  } else if (++failures_ > 1 || delivery.refused ||
             code != Error::kUnavailable) {  // One "slow down" is no outage.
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
