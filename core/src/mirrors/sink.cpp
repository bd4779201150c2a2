#include "mirrors/sink.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "mirrors/sink_text.hpp"
#include "store/plugin_facts.hpp"

namespace jobcache {
namespace {

constexpr size_t kEnoughLineBytes = size_t{4} << 20;
constexpr size_t kLongestMessageColumn = 4096;
constexpr Duration kFirstBackOff = 250 * kMillisecond;
constexpr Duration kLongestBackOff = 30 * kSecond;
constexpr Duration kLongestAskedPause = kHour;
constexpr int kSourcesOfMessage = kFailedField + 1;

std::string json_line(const Fact& fact, const jobcache_columns& columns, Value data) {
  using plugin::view;
  MapPacker line;
  line["kind"].string(fact.kind == Kind::kLoad       ? "load"
                      : fact.kind == Kind::kReturn   ? "return"
                      : fact.kind == Kind::kFinished ? "job"
                      : fact.kind == Kind::kChange   ? "minion"
                                                     : "event");
  line["id"].string(view(columns.id));
  line["time"].string(iso_time(fact.time));
  line["master"].string(view(columns.master));
  if (fact.kind == Kind::kEvent) {
    line["tag"].string(view(columns.tag));
  } else if (fact.kind == Kind::kChange) {
    line["jid"].string(view(columns.job));
  } else {
    line["jid"].string(view(columns.job));
    line["function"].string(view(columns.function));
    line["user"].string(view(columns.user));
    line["target"].string(view(columns.target));
  }
  if (fact.kind == Kind::kReturn || fact.kind == Kind::kChange)
    line["minion"].string(view(columns.minion));
  if (fact.kind != Kind::kLoad && fact.kind != Kind::kEvent) {
    line["succeeded"].boolean(columns.succeeded != 0);
  }
  line["data"].value(data);
  return to_json(Value::trusted(line.take()));
}

uint64_t id_of_message(const Fact& fact) {
  return hash(fact.key, hash(fact.job, fact.digest + static_cast<int>(fact.kind)));
}

// Throws for a damaged fact, and has then added nothing.
void add_message(PluginFacts& offers, const Message& message) {
  const Fact& fact = *message.fact;
  const std::string payload = payload_of(fact);
  const Value data = Value::trusted(payload);
  const Summary summary(fact);
  offers.add(fact);
  jobcache_columns& columns = offers.last_columns();
  columns.succeeded =
      fact.kind != Kind::kLoad && fact.kind != Kind::kEvent && summary.integer(kFailedField) == 0;
  const bool is_dry = fact.kind == Kind::kReturn
                          ? summary.integer(kRunKindField) == static_cast<int>(RunKind::kDry)
                          : fact.kind == Kind::kFinished && data["dry_run"].boolean() == true;
  if (is_dry) columns.run_kind = plugin::bytes("dry");
  if (fact.kind == Kind::kChange) columns.minion = offers.clean(fact.key);
  if (fact.kind == Kind::kFinished) {
    const auto column = [&](std::string_view key) {
      return offers.kept(
          printable(cut_to_bytes(join(data[key].texts(), ","), kLongestMessageColumn)));
    };
    columns.function = column("functions");
    columns.target = column("targets");
    columns.target_type = column("target_type");
    columns.user = column("user");
  } else if (message.load != nullptr) {
    jobcache_columns of_load{};
    offers.describe(*message.load, of_load);
    if (columns.function.size == 0) columns.function = of_load.function;
    columns.target = of_load.target;
    columns.target_type = of_load.target_type;
    columns.user = of_load.user;
  }
  columns.id = offers.kept(hex(id_of_message(fact)));
  columns.text = offers.kept(message_text(fact.kind, columns, data));
  offers.set_payload(json_line(fact, columns, data));
}

}  // namespace

Fact message_fact(Kind kind, std::string_view jid, std::string_view minion, uint64_t digest,
                  bool succeeded, std::string_view data, Stamp stamp,
                  std::span<const std::string> sources) {
  Fact fact = new_fact(Space::kJobs, kind, jid, minion, stamp);
  fact.digest = digest;
  MapPacker summary;
  summary.numbered(kFailedField).integer(succeeded ? 0 : 1);
  summary.numbered(kSourcesOfMessage).texts(sources);
  seal(fact, std::move(summary), data);
  return fact;
}

std::vector<std::string> sources_of(const Fact& message) {
  if (message.kind != Kind::kChange || !intact(message, false)) return {};
  return Summary(message)[kSourcesOfMessage].texts();
}

Delivery Sink::send(std::span<const Message> messages) {
  Delivery delivery = attempt(messages.first(std::min(messages.size(), most_)));
  most_ = 2 * delivery.taken + 100;
  delivery.pause = std::min(delivery.pause, kLongestAskedPause);
  if (delivery.taken > 0) outages_ = 0;
  if (delivery.error && delivery.error->code() != Error::kFailed && delivery.pause == 0) {
    delivery.pause = std::min(kFirstBackOff << std::min(outages_++, 10), kLongestBackOff);
  }
  return delivery;
}

Delivery Sink::attempt(std::span<const Message> messages) {
  const bool queued = store_.plugin().is_queued();
  PluginFacts offers(messages.size());
  size_t count = 0;
  for (size_t bytes = 0; count < messages.size() && bytes < kEnoughLineBytes; ++count) {
    // Other sinks were promised sorted facts, so they get as many as happen to be so.
    if (!queued && count > 0 && !by_identity(*messages[count - 1].fact, *messages[count].fact))
      break;
    try {
      add_message(offers, messages[count]);
    } catch (const Error& damage) {
      if (count > 0) break;
      return {0, damage, true};
    }
    bytes += offers.facts().back().payload.size;
  }
  Store::Answer answer;
  try {
    store_.hand_over(offers.facts(), answer);
  } catch (const Rejection& rejection) {
    if (!answer.taken && count > 1) return attempt(messages.first(count / 2));  // Which is it?
    return {std::min(answer.taken.value_or(0), count - 1), rejection, true, answer.pause};
  } catch (const Error& error) {
    const Error cause = answer.refused ? Error(Error::kUnavailable, error.what()) : error;
    return {std::min(answer.taken.value_or(0), count - 1), cause, false, answer.pause,
            answer.refused};
  }
  if (answer.taken != 0U)
    return {std::min(answer.taken.value_or(count), count), {}, false, answer.pause};
  return {0, Error(Error::kUnavailable, concat(store_.name(), ": it takes nothing for now")), false,
          answer.pause};
}

}  // namespace jobcache
