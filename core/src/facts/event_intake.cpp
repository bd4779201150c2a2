#include "facts/event_intake.hpp"

#include <algorithm>
#include <jobcache/error.hpp>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/intake.hpp"
#include "facts/seal.hpp"
#include "privacy/screen.hpp"

namespace jobcache {
namespace {

constexpr int kTimeField = kTagField + 1;

constexpr size_t kMinuteName = std::string_view("2026-12-25T08:45").size();

// A master adds this to an event that a peer forwarded.
constexpr std::string_view kPeerField = "__peer_id";

Time time_of(Value data, Time received) {
  const std::optional<Time> own = parse_time(data["_stamp"].text());
  return own && *own >= 0 ? *own : received;
}

// Forwarding decodes and encodes again, which may turn bytes into text: the digest does not tell
// the two apart.
uint64_t digest_of(Value value, uint64_t seed) {
  if (value.is_text()) return hash(value.text(), seed + 1);
  if (value.is(Value::Type::kArray)) {
    for (const Value item : value.items()) seed = digest_of(item, seed);
    return hash(concat("array of ", value.size()), seed);
  }
  if (value.is(Value::Type::kMap)) {
    for (const auto& [key, item] : value.entries()) seed = digest_of(item, digest_of(key, seed));
    return hash(concat("map of ", value.size()), seed);
  }
  return hash(value.bytes(), seed);
}

}  // namespace

Fact event_fact(const Options& options, std::string_view tag, Value data, Stamp stamp) {
  if (tag.empty() || !data) {
    throw Error(Error::kInvalid, "an event must be a map with a `tag` (text) and `data`");
  }
  if (std::ssize(data.bytes()) > options.limits.return_size) {
    throw Error(Error::kInvalid, concat("the event ", in_quotes(tag), " is over the size limit of ",
                                        size_text(options.limits.return_size)));
  }
  const Time time = time_of(data, stamp.time);

  const Change own = without_keys(data, {kPeerField});
  if (own) data = Value::trusted(*own);
  const Screened safe = screened({.kind = Message::kEvent, .value = data, .tag = tag}, options);
  if (safe.value) data = Value::trusted(*safe.value);
  if (safe.tag) tag = *safe.tag;

  // Taken last: a digest of a secret would let a guess at it be checked.
  const uint64_t digest = digest_of(data, hash(tag));
  Fact fact = new_fact(Space::kEvents, Kind::kEvent, iso_time(time).substr(0, kMinuteName),
                       hex(digest), stamp);
  fact.digest = digest;
  fact.started = std::min(time - time % kMinute, stamp.time);
  MapPacker summary;
  summary.numbered(kTagField).text(tag);
  summary.numbered(kTimeField).integer(time);
  seal(fact, std::move(summary), data.bytes());
  return fact;
}

Fact erased_event(const Fact& event) {
  Fact fact = new_fact(Space::kEvents, Kind::kEvent, event.job, event.key, {event.time, {}});
  fact.rank = -1;
  fact.started = event.started;
  MapPacker summary;
  summary.numbered(kTagField).text(kErasedTag);
  summary.numbered(kTimeField).integer(Summary(event).integer(kTimeField));
  seal(fact, std::move(summary), MapPacker().take());
  return fact;
}

bool is_erased_event(const Fact& event) {
  return intact(event, false) && Summary(event)[kTagField].text() == kErasedTag;
}

Event event_of(const Fact& fact) {
  const Summary summary(fact);
  return {.tag = std::string(summary[kTagField].text()),
          .time = summary.integer(kTimeField),
          .master = fact.master,
          .data = fact.payload.empty() ? std::string() : payload_of(fact)};
}

std::optional<Time> minute_of(std::string_view group) { return parse_time(concat(group, ":00")); }

}  // namespace jobcache
