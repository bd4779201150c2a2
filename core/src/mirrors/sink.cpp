#include "mirrors/sink.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "store/plugin_facts.hpp"

namespace jobcache {
namespace {

constexpr size_t kEnoughLineBytes = size_t{4} << 20;
constexpr Duration kFirstBackOff = 250 * kMillisecond;
constexpr Duration kLongestBackOff = 30 * kSecond;
constexpr Duration kLongestAskedPause = kHour;

}  // namespace

Fact finished_fact(std::string_view jid, bool succeeded, std::string_view data, Stamp stamp) {
  Fact fact = new_fact(Space::kJobs, Kind::kFinished, jid, "", stamp);
  MapPacker summary;
  summary.numbered(kFailedField).integer(succeeded ? 0 : 1);
  seal(fact, std::move(summary), data);
  return fact;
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
  PluginFacts offers(messages.size(), true);
  size_t count = 0;
  for (size_t bytes = 0; count < messages.size() && bytes < kEnoughLineBytes; ++count) {
    const auto [fact, load] = messages[count];
    // Other sinks were promised sorted facts, so they get as many as happen to be so.
    if (!queued && count > 0 && !by_identity(*messages[count - 1].fact, *fact)) break;
    try {
      offers.add_message(*fact, load);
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
    return {std::min(answer.taken.value_or(0), count - 1), error, false, answer.pause};
  }
  if (answer.taken != 0U)
    return {std::min(answer.taken.value_or(count), count), {}, false, answer.pause};
  return {0, Error(Error::kUnavailable, concat(store_.name(), ": it takes nothing for now")), false,
          answer.pause};
}

}  // namespace jobcache
