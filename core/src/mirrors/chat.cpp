#include "mirrors/chat.hpp"

#include <algorithm>
#include <cstdlib>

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
  MapPacker data;
  data["change"].string(news.change);
  Packer& ids = data["causes"].array(causes.size());
  for (const Value cause : causes.items()) ids.map(1).string("id").value(cause["id"]);
  news.data = data.take();
  return news;
}

}  // namespace

bool is_chat(const Mirror& mirror) {
  return std::ranges::count(mirror.options, std::pair<std::string, std::string>("format", "text")) >
         0;
}

Chat::Chat(Value memory) {
  for (const auto& [subject, each] : memory["swings"].entries()) {
    Swings& swings = swings_[subject.unsigned_integer().value_or(0)];
    swings = {each["count"].integer_or(0), each["last"].integer_or(0)};
    if (each["held"]) swings.held = MinionNews::unpacked(each["held"]);
  }
  for (const auto& [cause, each] : memory["waves"].entries()) {
    Wave& wave = waves_[cause.unsigned_integer().value_or(0)];
    wave.posted = each["posted"].integer_or(0);
    for (const Value held : each["held"].items()) {
      const MinionNews& news = wave.held.emplace_back(MinionNews::unpacked(held));
      wave_of_minion_[news.minion] = news.cause;
    }
  }
}

std::string Chat::packed() const {
  MapPacker memory;
  Packer& all_swings = memory["swings"].map(swings_.size());
  for (const auto& [subject, swings] : swings_) {
    MapPacker each;
    each["count"].integer(swings.count);
    each["last"].integer(swings.last);
    if (swings.held) each["held"].raw(swings.held->packed());
    all_swings.unsigned_integer(subject).raw(each.take());
  }
  Packer& waves = memory["waves"].map(waves_.size());
  for (const auto& [cause, wave] : waves_) {
    MapPacker each;
    each["posted"].integer(wave.posted);
    Packer& held = each["held"].array(wave.held.size());
    for (const MinionNews& news : wave.held) held.raw(news.packed());
    waves.unsigned_integer(cause).raw(each.take());
  }
  return memory.take();
}

// It joins an earlier post of its cause, unless that would turn one minion's changes round.
void Chat::post(MinionNews news, std::string remark) {
  size_t& place = post_of_cause_.try_emplace({news.cause, remark}, posts_.size()).first->second;
  const auto last = last_post_of_minion_.find(news.minion);
  if (last != last_post_of_minion_.end() && last->second >= place) place = posts_.size();
  last_post_of_minion_[news.minion] = place;
  std::string minion = news.minion;
  if (place == posts_.size()) posts_.push_back({std::move(news), {}, std::move(remark)});
  posts_[place].minions.push_back(std::move(minion));
}

void Chat::release(Wave& wave) {
  for (MinionNews& news : std::exchange(wave.held, {})) {
    wave_of_minion_.erase(news.minion);
    post(std::move(news), "for the same cause as before");
  }
}

void Chat::take(MinionNews news, Time now) {
  if (const auto held = wave_of_minion_.find(news.minion); held != wave_of_minion_.end()) {
    release(waves_[held->second]);
  }
  Swings& swings = swings_[news.subject];
  if (!swings.held && std::abs(news.time - swings.last) >= kSteady) swings.count = 0;
  swings.last = news.time;
  if (++swings.count >= kSwingsOfFlapping) {
    swings.held = without_words(news);
    if (swings.count > kSwingsOfFlapping) return;
    return post(std::move(news),
                concat("flapping: no more is posted of this until it has been steady for ",
                       duration_text(kSteady)));
  }
  if (news.change != "failing") return post(std::move(news), "");
  const auto [wave, is_first] = waves_.try_emplace(news.cause, Wave{now});
  if (is_first || post_of_cause_.contains({news.cause, ""}) || swings.count > 1) {
    return post(std::move(news), "");
  }
  wave_of_minion_[news.minion] = news.cause;
  wave->second.held.push_back(without_words(std::move(news)));
}

std::vector<MinionNews> Chat::posts(std::vector<MinionNews> news, Time now) {
  for (auto at = waves_.begin(); at != waves_.end();) {
    Wave& wave = at->second;
    const bool is_over = std::abs(now - wave.posted) >= kWave;
    if (is_over && wave.held.empty()) {
      at = waves_.erase(at);
      continue;
    }
    if (is_over) {
      release(wave);
      wave.posted = now;
    }
    ++at;
  }
  for (MinionNews& each : news) take(std::move(each), now);
  for (auto at = swings_.begin(); at != swings_.end();) {
    const bool is_steady = std::abs(now - at->second.last) >= kSteady;
    if (auto& held = at->second.held; is_steady && held) {
      held->id = ~held->id;
      post(std::move(*held), "no longer flapping");
    }
    at = is_steady ? swings_.erase(at) : std::next(at);
  }

  std::vector<MinionNews> all;
  for (Post& each : std::exchange(posts_, {})) {
    MapPacker data;
    for (const auto& [key, value] : Value::trusted(each.news.data).entries())
      data[key.text()].value(value);
    std::ranges::sort(each.minions);
    data["minions"].texts(each.minions);
    data["remark"].string(each.remark);
    each.news.data = data.take();
    all.push_back(std::move(each.news));
  }
  post_of_cause_.clear();
  last_post_of_minion_.clear();
  return all;
}

}  // namespace jobcache
