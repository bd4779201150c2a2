#include "mirrors/mirrors.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "mirrors/mirror_filter.hpp"
#include "store/delivery.hpp"

namespace jobcache {
namespace {

std::vector<Fact> news_for_sink(Destination& mirror, std::span<const Fact> facts,
                                std::span<const jobcache_receipt> receipts) {
  std::map<std::string_view, const Fact*> loads;
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kLoad) loads[fact.job] = &fact;
  }
  std::vector<Fact> news;
  for (size_t i = 0; i < facts.size(); ++i) {
    const Fact& fact = facts[i];
    if (!is_news(fact, receipts[i])) continue;
    if (fact.kind == Kind::kLoad && is_watched(mirror.settings(), fact))
      mirror.watch_list().add(fact);
    if (is_sent(mirror.settings(), fact, loads[fact.job], false)) news.push_back(fact);
  }
  std::ranges::stable_sort(news, {}, &Fact::time);  // The shipper has sorted them otherwise.
  return news;
}

}  // namespace

// A store merges repeats itself, so it gets each write at once. A sink cannot, and waits until the
// store has said what is new. A mirror whose plugin did not load may be either.
void copy_to_mirror(Destination& mirror, std::span<const Fact> facts,
                    std::span<const jobcache_receipt> receipts, Stage stage, Time deadline,
                    LogLines& log) {
  if (mirror.is_sink() ? stage == Stage::kQueued : stage == Stage::kShipped && mirror.is_loaded())
    return;
  try {
    std::vector<Fact> copies;
    if (mirror.is_sink()) copies = news_for_sink(mirror, facts, receipts);
    for (size_t i = 0; i < facts.size() && !mirror.is_sink(); ++i) {
      if (receipts[i].verdict != JOBCACHE_DROPPED) copies.push_back(facts[i]);
    }
    if (copies.empty()) return;
    mirror.put(copies, deadline - steady_time());
    mirror.loses_writes = false;
  } catch (const std::exception& error) {
    if (std::exchange(mirror.loses_writes, true)) return;
    log.emplace_back(LogLevel::kError, concat("a mirror is missing writes: ", error.what()));
  }
}

}  // namespace jobcache
