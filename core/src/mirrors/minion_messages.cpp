#include "mirrors/minion_messages.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "base/hash.hpp"
#include "base/registered.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "mirrors/chat.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"

namespace jobcache {
namespace {

// An inbox is a row of parcels. Each is a group of notes with one fact, written once and erased
// whole, so taking one cannot lose what is being added. In place of a start it has its number in
// the row: a scan finds parcels first, and in the order of their writing, whatever the clocks say.
constexpr Time kLastParcelNumber = 1'000'000'000;
constexpr size_t kParcelsAtOnce = 100;

// A chat's news gathers until none has come for a while.
constexpr Duration kLull = 10 * kSecond;
constexpr Duration kLongestGathering = 45 * kSecond;

// Two followers may find one change. The later one is dropped if it comes within this time.
constexpr Duration kIdsKeptFor = 10 * kMinute;

std::string inbox_of(const Subscription& subscription) {
  return concat("jobcache: changes for ", subscription.mirror, " ");
}

std::vector<Position> parcels_in(Core& core, const Subscription& subscription) {
  std::vector<Position> parcels;
  const std::string inbox = inbox_of(subscription);
  for (ScanQuery query{.space = Space::kNotes, .limit = 4};; query.limit *= 4) {
    Page page = core.storage.scan(query);
    if (page.partial) throw Error(Error::kUnavailable, "a mirror waits for the store");
    for (Position& group : page.jobs) {
      if (group.started > kLastParcelNumber) return parcels;
      query.after = group;
      if (group.job.starts_with(inbox)) parcels.push_back(std::move(group));
    }
    if (page.jobs.size() < query.limit) return parcels;
  }
}

// In the order of `parcels`.
std::vector<Fact> read_parcels(Core& core, std::span<const Position> parcels) {
  const Kinds wanted = kinds(Kind::kChange);
  Facts read = core.storage.read({Space::kNotes, jobs_of(parcels), wanted, wanted});
  if (read.partial) throw Error(Error::kUnavailable, "a mirror waits for the store");
  std::ranges::stable_sort(read.facts, {}, &Fact::rank);
  return std::move(read.facts);
}

std::vector<MinionNews> news_in(std::span<const Fact> parcels) {
  std::vector<MinionNews> news;
  for (const Fact& parcel : parcels) {
    const std::string payload = payload_of(parcel);
    for (const Value each : Value::trusted(payload).items())
      news.push_back(MinionNews::unpacked(each));
  }
  return news;
}

void erase_parcels(Core& core, std::span<const Position> parcels) {
  for (size_t first = 0; first < parcels.size(); first += kParcelsAtOnce) {
    std::vector<Erasure> erasures;
    for (const Position& parcel :
         parcels.subspan(first, std::min(kParcelsAtOnce, parcels.size() - first))) {
      erasures.push_back({Space::kNotes, parcel.job, INT64_MAX});
    }
    core.storage.with_store([&](Store& store) { store.erase(erasures); });
  }
}

void post_to_inbox(Core& core, const Subscription& to, std::span<const MinionNews> news) {
  Packer items;
  size_t count = 0;
  for (const MinionNews& each : news) {
    if (!to.when.minions.empty() && !any_matches(to.when.minions, each.minion)) continue;
    if (!accepts_outcome(to.when, each.is_good())) continue;
    items.raw(each.packed());
    ++count;
  }
  if (count == 0) return;
  const std::vector<Position> earlier = parcels_in(core, to);
  const std::string payload = Packer().array(count).raw(items.bytes()).take();
  Fact parcel =
      new_fact(Space::kNotes, Kind::kChange, inbox_of(to) + hex(hash(payload)), {}, core.stamp());
  parcel.rank = parcel.started = earlier.empty() ? 1 : earlier.back().started + 1;
  seal(parcel, {}, payload);
  core.storage.with_store([&](Store& store) { store.put({&parcel, 1}); });
}

void leave_changes(Core& core, std::span<const MinionChange> changes) {
  std::vector<MinionNews> news;
  for (const MinionChange& change : changes) {
    std::ranges::move(news_of(change, core.now()), std::back_inserter(news));
  }
  if (news.empty()) return;
  for (const Subscription& to : read_subscriptions(core, Mirror::kMinions)) {
    if (to.has_lapsed(core.now())) {
      erase_parcels(core, parcels_in(core, to));
    } else {
      post_to_inbox(core, to, news);
    }
  }
}

const Registered<FollowerTask> kLeavingChanges({.on_changes = leave_changes});

bool is_gathering(std::span<const Fact> parcels, Time now) {
  return !parcels.empty() && std::abs(now - parcels.back().time) < kLull &&
         std::abs(now - parcels.front().time) < kLongestGathering;
}

}  // namespace

Told tell_of_minions(Core& core, size_t mirror, bool as_shipper) {
  const Mirror& settings = core.options.mirrors[mirror];
  const Subscription to = read_subscription(core, settings, Mirror::kMinions);
  if (to.is_taken(core)) return Told::kBusy;
  std::vector<Position> places = parcels_in(core, to);
  const bool more = !is_chat(settings) && places.size() > kParcelsAtOnce;
  if (more) places.resize(kParcelsAtOnce);
  const std::vector<Fact> parcels = read_parcels(core, places);
  const Time now = core.now();
  if (as_shipper && is_chat(settings) && is_gathering(parcels, now)) return Told::kAll;

  const Value memory = Value::trusted(to.progress);
  std::map<uint64_t, Time> told;
  for (const auto& [id, time] : memory["told"].entries()) {
    told.emplace(id.unsigned_integer().value_or(0), time.integer_or(0));
  }
  std::vector<MinionNews> news = news_in(parcels);
  std::erase_if(news, [&](const MinionNews& each) { return !told.emplace(each.id, now).second; });
  if (parcels.empty()) {
    std::erase_if(told,
                  [now](const auto& each) { return std::abs(now - each.second) > kIdsKeptFor; });
  }
  MapPacker progress;
  Packer& ids = progress["told"].map(told.size());
  for (const auto& [id, time] : told) ids.unsigned_integer(id).integer(time);
  if (is_chat(settings)) {
    Chat chat(memory["chat"]);
    news = chat.posts(std::move(news), now);
    progress["chat"].raw(chat.packed());
  }

  Telling telling{.progress = progress.take()};
  for (const MinionNews& each : news)
    telling.messages.push_back(message_of(each, core.options.master));
  if (!tell(core, mirror, to, telling)) return Told::kSome;
  erase_parcels(core, places);
  return more ? Told::kSome : Told::kAll;
}

void count_untold_changes(Core& core, const Mirror& mirror, Untold& untold) {
  const Subscription to = read_subscription(core, mirror, Mirror::kMinions);
  for (const MinionNews& news : news_in(read_parcels(core, parcels_in(core, to))))
    untold.add(news.time);
}

}  // namespace jobcache
