#include "mirrors/subscription.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "storage/mirror_queue.hpp"

namespace jobcache {
namespace {

constexpr Duration kLongestTurn = 20 * kSecond;  // After that, its process is held to be dead.
constexpr Duration kRenewal = kHour;

enum SubscriptionField {
  kProgressOfMirror = kFirstOwnField,
  kTellerField,
  kWhenFunctions,
  kWhenUsers,
  kWhenOrigins,
  kWhenOutcome,
  kWhenMinions
};

std::string this_teller(const Core& core) { return concat(core.options.master, " ", getpid()); }

std::string group_of_topic(Mirror::Send topic) {
  return topic == Mirror::kJobs ? "jobcache: mirrors of jobs" : "jobcache: mirrors of minions";
}

Subscription subscription_of(const Fact& fact, Mirror::Send topic) {
  const Summary summary(fact);
  Rule when{.functions = summary[kWhenFunctions].texts(),
            .users = summary[kWhenUsers].texts(),
            .outcome = static_cast<Rule::Outcome>(summary.integer(kWhenOutcome)),
            .minions = summary[kWhenMinions].texts()};
  for (const Value origin : summary[kWhenOrigins].items()) {
    when.origins.push_back(origin_numbered(origin.integer_or(0)));
  }
  return {topic,
          fact.key,
          std::move(when),
          std::string(summary[kProgressOfMirror].text()),
          -fact.rank,
          fact.time,
          std::string(summary[kTellerField].text())};
}

std::vector<Subscription> stored_subscriptions(Core& core, Mirror::Send topic,
                                               std::span<const std::string> mirrors = {}) {
  const std::string group = group_of_topic(topic);
  const Facts read =
      core.storage.read({Space::kNotes, {&group, 1}, kinds(Kind::kSubscription), 0, mirrors});
  if (read.partial) {
    throw Error(Error::kUnavailable, "a mirror waits for the store; the log names the cause");
  }
  std::vector<Subscription> all;
  for (const Fact& fact : read.facts) all.push_back(subscription_of(fact, topic));
  return all;
}

}  // namespace

// The rank is minus the version, and all else that ranks it is constant. So of two masters that
// store the same next version, the second finds the first's, and fails.
bool store_next_version(Core& core, Subscription& subscription) {
  const Rule& when = subscription.when;
  MapPacker summary;
  summary.numbered(kProgressOfMirror).binary(subscription.progress);
  summary.numbered(kTellerField).text(subscription.teller);
  summary.numbered(kWhenFunctions).texts(when.functions);
  summary.numbered(kWhenUsers).texts(when.users);
  Packer& origins = summary.numbered(kWhenOrigins).array(when.origins.size());
  for (const Origin origin : when.origins) origins.integer(static_cast<int>(origin));
  summary.numbered(kWhenOutcome).integer(static_cast<int>(when.outcome));
  summary.numbered(kWhenMinions).texts(when.minions);
  Fact fact = new_fact(Space::kNotes, Kind::kSubscription, group_of_topic(subscription.topic),
                       subscription.mirror, {core.now(), {}});
  fact.rank = -++subscription.version;
  seal(fact, std::move(summary));

  jobcache_receipt receipt{};
  core.storage.with_store([&](Store& store) {
    if (store.exists()) receipt = store.put({&fact, 1}).front();
  });
  if (receipt.verdict != JOBCACHE_KEPT) return true;
  if (!stored_subscriptions(core, subscription.topic, {&subscription.mirror, 1}).empty()) {
    return false;
  }
  subscription.version = -receipt.rank;  // What is in its way is damaged.
  return store_next_version(core, subscription);
}

bool Subscription::is_taken(const Core& core) const {
  return !teller.empty() && teller != this_teller(core) &&
         std::abs(core.now() - renewed) < kLongestTurn;
}

bool subscribes(const Options& options, const Mirror& mirror, Mirror::Send topic) {
  return (mirror.send & topic) != 0 && mirror.problem.empty() && !options.spool_dir.empty();
}

Subscription read_subscription(Core& core, const Mirror& mirror, Mirror::Send topic) {
  const std::string id = id_of(mirror);
  std::vector<Subscription> stored = stored_subscriptions(core, topic, {&id, 1});
  if (stored.empty()) return {topic, id, mirror.when};
  stored[0].when = mirror.when;
  return std::move(stored[0]);
}

std::vector<Subscription> read_subscriptions(Core& core, Mirror::Send topic) {
  std::vector<Subscription> all = stored_subscriptions(core, topic);
  for (const Mirror& mirror : core.options.mirrors) {
    if (!subscribes(core.options, mirror, topic)) continue;
    const auto found = std::ranges::find(all, id_of(mirror), &Subscription::mirror);
    Subscription& own =
        found != all.end() ? *found : all.emplace_back(Subscription{topic, id_of(mirror)});
    own.when = mirror.when;
    own.renewed = core.now();
  }
  return all;
}

bool tell(Core& core, size_t mirror, Subscription subscription, const Telling& telling) {
  if (!telling.messages.empty()) {
    subscription.teller = this_teller(core);
    if (!store_next_version(core, subscription)) return false;
    core.storage.with_store([&](Store& store) { store.put(telling.intents); });
    core.storage.with_mirror(mirror,
                             [&](MirrorQueue& to) { to.spool.queue().add(telling.messages); });
    core.storage.with_store([&](Store& store) { store.put(telling.marks); });
  } else if (telling.progress == subscription.progress && subscription.version > 0 &&
             std::abs(core.now() - subscription.renewed) < kRenewal) {
    return true;
  }
  subscription.teller.clear();
  subscription.progress = telling.progress;
  return store_next_version(core, subscription);
}

void Untold::add(Time time) {
  ++messages;
  oldest = std::min(oldest.value_or(time), time);
}

}  // namespace jobcache
