#include "mirrors/chat.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/hash.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache {
namespace {

constexpr int64_t kSwingsOfFlapping = 4;
constexpr Duration kSteady = 2 * kHour;
constexpr Duration kWave = 10 * kMinute;

// What is held lies in the store for long, so it keeps the states' ids and none of their words.
MinionNews without_words(MinionNews news) {
  const Value causes = Value::trusted(news.data)["causes"];
  Packer ids;
  ids.array(causes.size());
  for (const Value cause : causes.items()) {
    ids.map(2).string("id").value(cause["id"]).string("new").value(cause["new"]);
  }
  news.set("causes", ids.bytes());
  return news;
}

bool is_of_silence(const MinionNews& news) {
  return news.change == "silent" || news.change == "back";
}

}  // namespace

bool is_chat(const Mirror& mirror) {
  return std::ranges::count(mirror.options, std::pair<std::string, std::string>("format", "text")) >
         0;
}

Chat::Chat(Value memory) {
  const auto key = [](Value number) { return number.unsigned_integer().value_or(0); };
  for (const auto& [subject, swings] : memory["swings"].entries()) {
    swings_[key(subject)] = {swings["count"].integer_or(0), swings["last"].integer_or(0)};
  }
  for (const auto& [cause, wave] : memory["waves"].entries()) {
    waves_[key(cause)] = {wave["time"].integer_or(0), key(wave["only_on"])};
  }
  for (const Value each : memory["held"].items()) {
    const Held held{MinionNews::unpacked(each["news"]), each["flaps"].boolean() == true};
    held_[held.news.minion].push_back(held);
  }
}

std::string Chat::packed() const {
  MapPacker memory;
  Packer& all_swings = memory["swings"].map(swings_.size());
  for (const auto& [subject, swings] : swings_) {
    all_swings.unsigned_integer(subject).map(2).string("count").integer(swings.count);
    all_swings.string("last").integer(swings.last);
  }
  Packer& waves = memory["waves"].map(waves_.size());
  for (const auto& [cause, wave] : waves_) {
    waves.unsigned_integer(cause).map(2).string("time").integer(wave.time);
    waves.string("only_on").unsigned_integer(wave.only_on);
  }
  Packer items;
  size_t count = 0;
  for (const auto& entry : held_) {
    for (const Held& held : entry.second) {
      items.map(2).string("news").raw(held.news.packed()).string("flaps").boolean(held.flaps);
      ++count;
    }
  }
  memory["held"].array(count).raw(items.bytes());
  return memory.take();
}

std::vector<MinionNews*> Chat::held() {
  std::vector<MinionNews*> all;
  for (auto& entry : held_) {
    for (Held& held : entry.second) all.push_back(&held.news);
  }
  return all;
}

// It joins an earlier post of its cause, unless that would turn one minion's changes round.
void Chat::post(MinionNews news, std::string remark, Time now) {
  if (news.change == "failing") {
    Wave& wave = waves_.try_emplace(news.cause, Wave{now, hash(news.minion)}).first->second;
    if (wave.only_on != hash(news.minion)) wave.only_on = 0;
  }
  size_t& place = post_of_cause_.try_emplace({news.cause, remark}, posts_.size()).first->second;
  const auto last = last_post_of_minion_.find(news.minion);
  if (last != last_post_of_minion_.end() && last->second >= place) place = posts_.size();
  last_post_of_minion_[news.minion] = place;
  if (place == posts_.size()) {
    posts_.push_back({news, {}, std::move(remark)});
  } else {
    posts_[place].news.id += news.id;
  }
  posts_[place].minions.push_back(std::move(news.minion));
}

bool Chat::is_due(const Held& held, Time now) const {
  if (held.flaps) return std::abs(now - held.news.time) >= kSteady;
  const auto wave = waves_.find(held.news.cause);
  return wave == waves_.end() || std::abs(now - wave->second.time) >= kWave;
}

// Posts the first `count` of one minion's.
void Chat::release(std::vector<Held>& held, size_t count, Time now) {
  for (Held& each : std::span(held).first(count)) {
    const char* remark = !each.flaps         ? "for the same cause as before"
                         : is_due(each, now) ? "no longer flapping"
                                             : "still flapping";
    post(std::move(each.news), remark, now);
  }
  held.erase(held.begin(), held.begin() + static_cast<ptrdiff_t>(count));
}

void Chat::take(MinionNews news, Time now) {
  std::vector<Held>& held = held_[news.minion];
  std::erase_if(held, [&](const Held& older) {
    return older.flaps && is_of_silence(older.news) == is_of_silence(news);
  });
  Swings& swings = swings_[news.subject];
  swings = {std::abs(news.time - swings.last) < kSteady ? swings.count + 1 : 1, news.time};
  if (swings.count > kSwingsOfFlapping)
    return held.push_back({without_words(std::move(news)), true});

  // A failure does not wait behind a post of its minion, which would seem to say that all is well.
  const auto wave = waves_.find(news.cause);
  if (wave != waves_.end() && wave->second.only_on == 0 && swings.count == 1 &&
      !post_of_cause_.contains({news.cause, ""}) && !last_post_of_minion_.contains(news.minion)) {
    return held.push_back({without_words(std::move(news))});
  }
  release(held, held.size(), now);
  post(std::move(news),
       swings.count < kSwingsOfFlapping
           ? ""
           : concat("flapping: no more is posted of this until it has been steady for ",
                    duration_text(kSteady)),
       now);
}

std::vector<MinionNews> Chat::posts(std::vector<MinionNews> news, Time now, bool may_hold) {
  const auto release_due = [&] {
    for (auto& [minion, held] : held_) {
      size_t count = held.size();
      while (may_hold && count > 0 && !is_due(held[count - 1], now)) --count;
      release(held, count, now);
    }
    std::erase_if(held_, [](const auto& entry) { return entry.second.empty(); });
  };
  release_due();
  std::erase_if(waves_, [now](auto& wave) { return std::abs(now - wave.second.time) >= kWave; });
  for (const Post& each : posts_) {  // A wave that goes on.
    if (each.news.change == "failing") waves_.try_emplace(each.news.cause, Wave{now});
  }
  for (MinionNews& each : news) take(std::move(each), now);
  release_due();
  std::erase_if(swings_,
                [now](const auto& entry) { return std::abs(now - entry.second.last) >= kSteady; });

  std::vector<MinionNews> all;
  for (Post& each : std::exchange(posts_, {})) {
    std::ranges::sort(each.minions);
    each.news.set("minions", Packer().texts(each.minions).bytes());
    each.news.set("remark", Packer().string(each.remark).bytes());
    all.push_back(std::move(each.news));
  }
  post_of_cause_.clear();
  last_post_of_minion_.clear();
  return all;
}

}  // namespace jobcache
