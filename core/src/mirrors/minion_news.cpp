#include "mirrors/minion_news.hpp"

#include <algorithm>

#include "base/gist.hpp"
#include "base/hash.hpp"
#include "base/packer.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "mirrors/sink.hpp"
#include "questions/minion_rows.hpp"

namespace jobcache {
namespace {

uint64_t hash_of_states(const std::vector<StateId>& states) {
  Packer all;
  for (const StateId state : states) all.unsigned_integer(state);
  return hash(all.bytes());
}

// The states that have just begun to fail come first.
std::vector<std::pair<const Trouble*, bool>> causes_of(const MinionChange& change) {
  std::vector<std::pair<const Trouble*, bool>> causes;
  for (const Trouble& trouble : change.after.troubles) {
    // Of a spell that is over, only a late run's own states have a name.
    if (trouble.kind != Trouble::Kind::kFailing || trouble.function.empty()) continue;
    causes.emplace_back(&trouble,
                        !std::ranges::binary_search(change.before.failing_states, trouble.state));
  }
  std::ranges::stable_sort(causes, {}, [](const auto& cause) { return !cause.second; });
  return causes;
}

MinionNews one_news(const MinionChange& change, const char* word, uint64_t subject, Time now) {
  const Minion& minion = change.after;
  const Occasion& occasion = change.occasion;
  MinionNews news{minion.name, word, occasion.jid, occasion.time};
  news.subject = hash(minion.name, subject);
  news.id = hash(concat(word, " ", change.number, " ", occasion.time), news.subject);
  const std::string unheard = news.change == "silent" ? occasion.unheard_master : "";
  news.cause = hash(unheard, hash(word));

  const std::string row = row_of(minion, now);
  MapPacker data;
  for (const auto& [key, value] : Value::trusted(row).entries()) data[key.text()].value(value);
  data["change"].string(word);
  data["correction"].boolean(occasion.kind == Occasion::Kind::kLateAnswer);
  if (!unheard.empty()) data["unheard_master"].text(unheard);
  const auto causes = causes_of(change);
  Packer& rows = data["causes"].array(causes.size());
  for (const auto& [trouble, is_new] : causes) {
    MapPacker cause;
    pack_trouble(cause, *trouble);
    cause["new"].boolean(is_new);
    rows.raw(cause.take());
    news.sources.push_back(trouble->last_jid);
    if (news.change != "failing" || !is_new || trouble->by_requisite) continue;
    news.cause += gist_of(trouble->words.comment, minion.name, trouble->state);
  }
  sort_distinct(news.sources);
  news.data = data.take();
  return news;
}

}  // namespace

std::vector<MinionNews> news_of(const MinionChange& change, Time now) {
  const Condition after(change.after);
  // A minion that comes out of retirement is as one that is first seen.
  const Condition before = change.before.retired ? Condition(Minion()) : change.before;
  std::vector<MinionNews> news;
  const auto forgotten = [&] { news.push_back(one_news(change, "forgotten", 1, now)); };
  if (after.retired) {
    if (before.failing || before.silent) forgotten();
    return news;
  }
  if (before.silent && !after.silent) news.push_back(one_news(change, "back", 0, now));
  if (after.failing &&
      (!before.failing || !std::ranges::includes(before.failing_states, after.failing_states))) {
    news.push_back(one_news(change, "failing", hash_of_states(after.failing_states), now));
  }
  if (before.failing && !after.failing) {
    // Only an answer mends. A failure that is dismissed or lapses has just ceased to count.
    if (change.occasion.kind == Occasion::Kind::kNoAnswer) {
      forgotten();
    } else {
      news.push_back(one_news(change, "recovered", hash_of_states(before.failing_states), now));
    }
  }
  if (!before.silent && after.silent) news.push_back(one_news(change, "silent", 0, now));
  return news;
}

void MinionNews::set(std::string_view key, std::string_view msgpack) {
  MapPacker map;
  for (const auto& [name, value] : Value::trusted(data).entries()) {
    if (name.text() != key) map.keyed(name).value(value);
  }
  map[key].raw(msgpack);
  data = map.take();
}

std::string MinionNews::packed() const {
  MapPacker map;
  map["minion"].text(minion);
  map["change"].string(change);
  map["jid"].text(jid);
  map["time"].integer(time);
  map["id"].unsigned_integer(id);
  map["subject"].unsigned_integer(subject);
  map["cause"].unsigned_integer(cause);
  map["data"].raw(data);
  map["sources"].texts(sources);
  return map.take();
}

MinionNews MinionNews::unpacked(Value packed) {
  const auto text = [&](std::string_view key) { return std::string(packed[key].text()); };
  const auto number = [&](std::string_view key) {
    return packed[key].unsigned_integer().value_or(0);
  };
  return {text("minion"),
          text("change"),
          text("jid"),
          packed["time"].integer_or(0),
          number("id"),
          number("subject"),
          number("cause"),
          std::string(packed["data"].bytes()),
          packed["sources"].texts()};
}

Fact message_of(const MinionNews& news, std::string_view master) {
  return message_fact(Kind::kChange, news.jid, news.minion, news.id, news.is_good(), news.data,
                      {news.time, master}, news.sources);
}

}  // namespace jobcache
