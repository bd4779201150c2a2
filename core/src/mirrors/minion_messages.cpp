#include "mirrors/minion_messages.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/hash.hpp"
#include "base/registered.hpp"
#include "base/text.hpp"
#include "facts/seal.hpp"
#include "mirrors/chat.hpp"
#include "privacy/rules.hpp"
#include "questions/filter.hpp"
#include "storage/mirror_queue.hpp"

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

// A follower may hand a change over twice. The repeat is dropped if it comes within this time.
constexpr Duration kIdsKeptFor = 10 * kMinute;

// Others take over from a master that has messages in its queue and gives no sign for this long.
constexpr Duration kSendersLease = 2 * kMinute;

// What a mirror has had.
struct ChangeMemory {
  std::map<uint64_t, Time> ids;
  std::string chat;                  // Chat::packed(), or empty.
  std::vector<std::string> parcels;  // Sorted. They are erased once their messages are sent.

  explicit ChangeMemory(Value packed)
      : chat(packed["chat"].size() > 0 ? packed["chat"].bytes() : ""),
        parcels(packed["parcels"].texts()) {
    for (const auto& [id, time] : packed["ids"].entries()) {
      ids.emplace(id.unsigned_integer().value_or(0), time.integer_or(0));
    }
  }

  std::string packed() const {
    MapPacker map;
    Packer& all = map["ids"].map(ids.size());
    for (const auto& [id, time] : ids) all.unsigned_integer(id).integer(time);
    map["chat"].value(Value::trusted(chat));
    map["parcels"].texts(parcels);
    return map.take();
  }
};

// Messages keep their order because only one master at a time has any in its queue. They stay in
// the inbox until that queue is empty, so a master that takes over begins by repeating them.
struct ChangeProgress {
  ChangeMemory sent;
  ChangeMemory queued;  // With what is in the sender's queue.
  std::string sender;   // A master, or empty.
  Time sender_seen = 0;

  explicit ChangeProgress(const Subscription& to) : ChangeProgress(Value::trusted(to.progress)) {}
  explicit ChangeProgress(Value packed)
      : sent(packed["sent"]),
        queued(packed["queued"]),
        sender(packed["sender"].text()),
        sender_seen(packed["sender_seen"].integer_or(0)) {}

  ChangeMemory& of(const Core& core) { return sender == core.options.master ? queued : sent; }

  std::string packed() const {
    MapPacker map;
    map["sent"].raw(sent.packed());
    if (sender.empty()) return map.take();
    map["queued"].raw(queued.packed());
    map["sender"].text(sender);
    map["sender_seen"].integer(sender_seen);
    return map.take();
  }
};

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
  std::ranges::stable_sort(read.facts, {}, &Fact::started);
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

void erase_parcels(Core& core, std::span<const std::string> parcels) {
  for (size_t first = 0; first < parcels.size(); first += kParcelsAtOnce) {
    std::vector<Erasure> erasures;
    for (const std::string& parcel :
         parcels.subspan(first, std::min(kParcelsAtOnce, parcels.size() - first))) {
      erasures.push_back({Space::kNotes, parcel, INT64_MAX});
    }
    core.storage.with_store([&](Store& store) { store.erase(erasures); });
  }
}

std::string packed_news(std::span<const MinionNews> news) {
  Packer items;
  items.array(news.size());
  for (const MinionNews& each : news) items.raw(each.packed());
  return items.take();
}

void put_parcel(Core& core, Fact parcel, std::string_view payload) {
  seal(parcel, {}, payload);
  core.storage.with_store([&](Store& store) { store.put({&parcel, 1}); });
}

// A minion that is forgotten has neither failed nor succeeded.
bool is_wanted(const Rule& when, const MinionNews& news) {
  return (when.minions.empty() || any_matches(when.minions, news.minion)) &&
         (news.change == "forgotten" ? when.outcome == Rule::Outcome::kAny
                                     : accepts_outcome(when, news.is_good()));
}

void post_to_inbox(Core& core, const Subscription& to, std::vector<MinionNews> news) {
  std::erase_if(news, [&](const MinionNews& each) { return !is_wanted(to.when, each); });
  if (news.empty()) return;
  const std::vector<Position> earlier = parcels_in(core, to);
  const std::string payload = packed_news(news);
  Fact parcel =
      new_fact(Space::kNotes, Kind::kChange, inbox_of(to) + hex(hash(payload)), {}, core.stamp());
  parcel.started = earlier.empty() ? 1 : earlier.back().started + 1;
  parcel.rank = 0;
  put_parcel(core, std::move(parcel), payload);
}

bool has_subscribers(Core& core) {
  bool any = false;
  for (const Subscription& to : read_subscriptions(core, Mirror::kMinions)) {
    if (to.has_lapsed(core.now())) erase_parcels(core, jobs_of(parcels_in(core, to)));
    any = any || !to.has_lapsed(core.now());
  }
  return any;
}

std::vector<std::string> describe_change(const MinionChange& change, Time now) {
  std::vector<std::string> all;
  for (const MinionNews& news : news_of(change, now)) all.push_back(news.packed());
  return all;
}

void take_changes(Core& core, std::span<const std::string> changes) {
  std::vector<MinionNews> news;
  for (const std::string& each : changes)
    news.push_back(MinionNews::unpacked(Value::trusted(each)));
  for (const Subscription& to : read_subscriptions(core, Mirror::kMinions)) {
    if (!to.has_lapsed(core.now())) post_to_inbox(core, to, news);
  }
}

const Registered<ChangeListener> kMirrorsOfMinions({has_subscribers, describe_change,
                                                    take_changes});

bool is_gathering(std::span<const Fact> parcels, Time now) {
  return !parcels.empty() && std::abs(now - parcels.back().time) < kLull &&
         std::abs(now - parcels.front().time) < kLongestGathering;
}

std::vector<Position> unread(std::vector<Position> parcels, const ChangeMemory& memory) {
  std::erase_if(parcels, [&](const Position& parcel) {
    return std::ranges::binary_search(memory.parcels, parcel.job);
  });
  return parcels;
}

std::vector<MinionNews> fresh_news(std::span<const Fact> parcels, ChangeMemory& memory, Time now) {
  std::vector<MinionNews> news = news_in(parcels);
  std::erase_if(news, [&](const auto& each) { return !memory.ids.emplace(each.id, now).second; });
  return news;
}

// Stores `progress`. If no master has messages in its queue, the parcels that were read can go.
bool advance(Core& core, size_t mirror, const Subscription& to, ChangeProgress progress,
             std::vector<Fact> messages = {}) {
  const std::vector<std::string> done = std::exchange(progress.sent.parcels, {});
  if (!tell(core, mirror, to, {.messages = std::move(messages), .progress = progress.packed()})) {
    return false;
  }
  erase_parcels(core, done);
  return true;
}

// Whether it stored the subscription anew, or tried to.
bool end_turn_if_sent(Core& core, size_t mirror, const Subscription& to) {
  ChangeProgress progress(to);
  if (progress.sender != core.options.master || to.is_taken(core)) return false;
  bool is_empty = false;
  core.storage.with_mirror(mirror, [&](MirrorQueue& queue) { is_empty = queue.spool.is_empty(); });
  if (!is_empty) return false;
  progress.sent = progress.queued;
  progress.sender.clear();
  advance(core, mirror, to, std::move(progress));
  return true;
}

// Returns whether it had any of their words.
bool drop_causes(MinionNews& news, const std::set<std::string>& jids) {
  if (std::ranges::none_of(news.sources, [&](auto& jid) { return jids.contains(jid); }))
    return false;
  news.set("causes", Packer().array(0).bytes());
  news.sources.clear();
  return true;
}

}  // namespace

Told tell_of_minions(Core& core, size_t mirror, Pace pace) {
  const Mirror& settings = core.options.mirrors[mirror];
  const std::string& master = core.options.master;
  Subscription to = read_subscription(core, settings, Mirror::kMinions);
  if (end_turn_if_sent(core, mirror, to)) to = read_subscription(core, settings, Mirror::kMinions);
  ChangeProgress progress(to);
  const Time now = core.now();
  const Duration unseen = std::abs(now - progress.sender_seen);
  const bool is_sender = progress.sender == master;
  if (to.is_taken(core) || (!is_sender && unseen < kSendersLease)) return Told::kBusy;

  ChangeMemory memory = progress.of(core);
  const std::vector<Position> inbox = parcels_in(core, to);
  if (inbox.empty()) {
    std::erase_if(memory.ids, [now](auto& id) { return std::abs(now - id.second) > kIdsKeptFor; });
  }
  std::vector<Position> places = unread(inbox, memory);
  const bool more = !is_chat(settings) && places.size() > kParcelsAtOnce;
  if (more) places.resize(kParcelsAtOnce);
  std::vector<Fact> parcels = read_parcels(core, places);
  if (pace == Pace::kShipper && is_chat(settings) && is_gathering(parcels, now)) {
    parcels.clear();
    places.clear();
  }
  for (Position& place : places) memory.parcels.push_back(std::move(place.job));
  std::ranges::sort(memory.parcels);
  std::vector<MinionNews> news = fresh_news(parcels, memory, now);
  if (is_chat(settings)) {
    Chat chat(Value::trusted(memory.chat));
    news = chat.posts(std::move(news), now, pace != Pace::kNow);
    memory.chat = chat.packed();
  }

  std::vector<Fact> messages;
  for (const MinionNews& each : news) messages.push_back(message_of(each, master));
  progress.sender = is_sender || !messages.empty() ? master : "";
  if (!is_sender || unseen >= kSendersLease / 4) progress.sender_seen = now;
  progress.of(core) = std::move(memory);
  return advance(core, mirror, to, std::move(progress), std::move(messages)) && !more ? Told::kAll
                                                                                      : Told::kSome;
}

void note_changes_sent(Core& core, size_t mirror) {
  end_turn_if_sent(core, mirror,
                   read_subscription(core, core.options.mirrors[mirror], Mirror::kMinions));
}

void count_untold_changes(Core& core, const Mirror& mirror, Untold& untold) {
  const Subscription to = read_subscription(core, mirror, Mirror::kMinions);
  ChangeMemory memory = ChangeProgress(to).of(core);
  const std::vector<Fact> parcels = read_parcels(core, unread(parcels_in(core, to), memory));
  for (const MinionNews& news : fresh_news(parcels, memory, 0)) untold.add(news.time);
  // They are held on purpose, so their age is no sign of trouble.
  untold.messages += std::ssize(Chat(Value::trusted(memory.chat)).held());
}

void erase_from_changes(Core& core, const std::set<std::string>& jids) {
  for (bool stored = false; !std::exchange(stored, true);) {
    for (Subscription& to : read_subscriptions(core, Mirror::kMinions)) {
      for (const Fact& parcel : read_parcels(core, parcels_in(core, to))) {
        std::vector<MinionNews> news = news_in({&parcel, 1});
        if (std::ranges::count_if(news, [&](auto& each) { return drop_causes(each, jids); }) == 0)
          continue;
        Fact blanked = without_payload(parcel);
        --blanked.rank;
        put_parcel(core, std::move(blanked), packed_news(news));
      }
      ChangeProgress progress(to);
      bool changed = false;
      for (ChangeMemory* memory : {&progress.sent, &progress.queued}) {
        Chat chat(Value::trusted(memory->chat));
        for (MinionNews* held : chat.held()) changed |= drop_causes(*held, jids);
        memory->chat = chat.packed();
      }
      to.progress = progress.packed();
      if (changed && !store_next_version(core, to)) stored = false;
    }
  }
}

}  // namespace jobcache
