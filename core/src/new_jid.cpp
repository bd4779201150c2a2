// Draws jids, each of which a claim in the store makes unique.
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "core.hpp"
#include "facts/kinds.hpp"

namespace jobcache {

// Every scheduled return needs a jid, so in a burst one write claims many. A jid tells when its job
// began, and is therefore not kept for long.
struct SpareJids {
  static constexpr size_t kMost = 512;
  static constexpr Duration kLife = kSecond;

  pid_t process = getpid();
  Time until = steady_time() + kLife;
  size_t claimed = 0;
  std::deque<std::string> jids;
};

namespace {

// The first of `count` microseconds that this process has not drawn.
Time next_times(Core& core, Time now, Duration skip, size_t count) {
  Time last = core.last_jid;
  Time first = 0;
  do {
    // A clock that was far ahead has been corrected.
    first = (last > now + kMinute ? now : std::max(now, last + 1)) + skip;
  } while (!core.last_jid.compare_exchange_weak(last, first + static_cast<Time>(count) - 1));
  return first;
}

std::deque<std::string> claim_jids(Core& core, size_t count) {
  // After a collision each process skips ahead by an amount of its own, and ever further.
  for (uint64_t spread = count; spread <= kMinute / 2; spread *= 2) {
    const Time now = core.now();
    const auto skip = static_cast<Duration>(hash(concat(getpid(), " ", steady_time())) % spread);
    const Time first = next_times(core, now, skip, count);
    const std::string suffix = core.options.unique_jid ? concat("_", getpid()) : "";
    std::vector<Fact> claims;
    for (Time time = first; claims.size() < count; ++time) {
      claims.push_back(claim_fact(jid_of(time) + suffix, now));
    }
    // A claim holds nothing of the job, so it needs no redaction and may always be written.
    const std::vector<jobcache_receipt> receipts = core.storage.put(claims);
    std::deque<std::string> jids;
    for (size_t i = 0; i < count; ++i) {
      if (receipts[i].verdict == JOBCACHE_ADDED) jids.push_back(std::move(claims[i].job));
    }
    if (!jids.empty()) return jids;
  }
  throw Error(Error::kFailed, "the store reports every new jid as taken; run `jobcache verify`");
}

}  // namespace

std::string Cache::new_jid() {
  std::shared_ptr<SpareJids> spare = core_->spare_jids.exchange(nullptr);
  if (spare && (spare->process != getpid() || steady_time() > spare->until)) spare.reset();
  if (!spare || spare->jids.empty()) {
    const bool burst = spare && core_->storage.defers_writes();
    const size_t count = burst ? std::min(4 * spare->claimed, SpareJids::kMost) : 1;
    std::deque<std::string> jids = claim_jids(*core_, count);
    spare = std::make_shared<SpareJids>(SpareJids{.claimed = count, .jids = std::move(jids)});
  }
  std::string jid = std::move(spare->jids.front());
  spare->jids.pop_front();
  core_->spare_jids.store(std::move(spare));
  return jid;
}

}  // namespace jobcache
