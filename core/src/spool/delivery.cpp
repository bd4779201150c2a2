#include "spool/delivery.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "privacy/mask.hpp"
#include "salt/outcome.hpp"

namespace jobcache {
namespace {

// The store, through its coding if it has one.
struct Recipient {
  Store& store;
  CodedStore* coded;

  std::vector<jobcache_receipt> put(std::span<const Fact> facts, Kinds guarded) const {
    return coded != nullptr ? coded->put(facts, guarded) : store.put(facts, guarded);
  }
  std::vector<Fact> read(const ReadQuery& query) const {
    return coded != nullptr ? coded->read(query) : store.read(query);
  }
};

constexpr Kinds kMayConflict = kinds(Kind::kLoad, Kind::kReturn);

bool met_another(const Fact& offered, const jobcache_receipt& receipt) {
  return (receipt.verdict == JOBCACHE_KEPT || receipt.verdict == JOBCACHE_REPLACED) &&
         receipt.digest != offered.digest;
}

// Another release, or a master with other settings, may have screened the same message otherwise.
bool repeats_but_for_masks(const Recipient& to, const Fact& offered, uint64_t digest) {
  const std::vector<Fact> stored = to.read(
      {Space::kJobs, {&offered.job, 1}, kinds(offered.kind), kMayConflict, {&offered.key, 1}});
  if (stored.empty() || stored[0].digest != digest || stored[0].payload.empty()) return false;
  if (!intact(stored[0], true)) return false;
  const std::string payloads[] = {payload_of(offered), payload_of(stored[0])};
  const Envelope one(Value::trusted(payloads[0]));
  const Envelope other(Value::trusted(payloads[1]));
  if (offered.kind == Kind::kLoad) {
    return one.fun.bytes() == other.fun.bytes() &&
           differ_only_in_masks(one.arguments, other.arguments);
  }
  return one.retcode.bytes() == other.retcode.bytes() && one.value.bytes() != other.value.bytes() &&
         return_of(offered).succeeded == return_of(stored[0]).succeeded &&
         differ_only_in_masks(one.value, other.value);
}

std::optional<Fact> conflict_in(const Recipient& to, const Fact& offered, int64_t rank,
                                uint64_t digest) {
  std::optional<Fact> conflict = conflict_between(offered, rank, digest);
  return conflict && !repeats_but_for_masks(to, offered, digest) ? conflict : std::nullopt;
}

// For a plugin that cannot guard: the conflicts that a read shows to lie ahead.
std::vector<Fact> foreseen_conflicts(const Recipient& to, std::span<const Fact> facts) {
  std::vector<std::string> jobs;
  std::vector<std::string> keys;
  for (const Fact& fact : facts) {
    if ((kinds(fact.kind) & kMayConflict) == 0 || is_derived_load(fact)) continue;
    jobs.push_back(fact.job);
    keys.push_back(fact.key);
  }
  if (jobs.empty() || !to.store.exists()) return {};
  sort_distinct(jobs);
  sort_distinct(keys);
  std::vector<Fact> stored = to.read({.jobs = jobs, .kinds = kMayConflict, .keys = keys});
  std::ranges::sort(stored, by_identity);
  std::vector<Fact> conflicts;
  for (const Fact& fact : facts) {
    const auto incumbent = std::ranges::lower_bound(stored, fact, by_identity);
    if (incumbent == stored.end() || incumbent->identity() != fact.identity()) continue;
    if (auto conflict = conflict_in(to, fact, incumbent->rank, incumbent->digest)) {
      conflicts.push_back(std::move(*conflict));
    }
  }
  return conflicts;
}

std::vector<jobcache_receipt> put_with(const Recipient& to, std::span<const Fact> facts,
                                       std::vector<Fact> more, Kinds guarded) {
  if (more.empty()) return to.put(facts, guarded);
  more.insert(more.begin(), facts.begin(), facts.end());
  std::vector<jobcache_receipt> receipts = to.put(more, guarded);
  receipts.resize(facts.size());
  return receipts;
}

// Stores the conflicts that the receipts show, and with them the facts that only `guarded` held
// back. One job's facts take effect together, so a winner never arrives without its conflict.
void record_conflicts(const Recipient& to, std::span<const Fact> facts,
                      std::span<jobcache_receipt> receipts, Kinds guarded) {
  std::vector<Fact> conflicts;
  std::vector<Fact> winners;
  std::vector<size_t> places;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (!met_another(facts[i], receipts[i])) continue;
    if (auto conflict = conflict_in(to, facts[i], receipts[i].rank, receipts[i].digest)) {
      conflicts.push_back(std::move(*conflict));
    }
    if ((kinds(facts[i].kind) & guarded) == 0 || facts[i].rank > receipts[i].rank) continue;
    winners.push_back(facts[i]);
    places.push_back(i);
  }
  if (winners.empty() && conflicts.empty()) return;
  std::vector<jobcache_receipt> second = put_with(to, winners, std::move(conflicts), 0);
  for (size_t i = 0; i < places.size(); ++i) {
    // Unless another writer has changed the incumbent meanwhile, nothing is left to record.
    const bool as_foreseen = second[i].digest == receipts[places[i]].digest;
    receipts[places[i]] = second[i];
    if (!as_foreseen) record_conflicts(to, {&winners[i], 1}, {&second[i], 1}, 0);
  }
}

}  // namespace

std::vector<jobcache_receipt> deliver(Store& store, CodedStore* coded,
                                      std::span<const Fact> facts) {
  const Recipient to{store, coded};
  const Kinds guarded = store.guards() ? kMayConflict : 0;
  std::vector<Fact> more = guarded == 0 ? foreseen_conflicts(to, facts) : std::vector<Fact>();
  std::vector<jobcache_receipt> receipts = put_with(to, facts, std::move(more), guarded);
  record_conflicts(to, facts, receipts, guarded);
  return receipts;
}

bool is_news(const Fact& offered, const jobcache_receipt& receipt) {
  if (receipt.verdict == JOBCACHE_REPLACED) {
    if (offered.kind == Kind::kReturn)
      return is_trimmed(receipt.digest) && !is_trimmed(offered.digest);
    return offered.kind == Kind::kLoad && source_of(offered.rank) != source_of(receipt.rank);
  }
  return receipt.verdict == JOBCACHE_ADDED ||
         (receipt.verdict == JOBCACHE_KEPT && receipt.rank == offered.rank &&
          receipt.digest == offered.digest);
}

void try_a_write(Store& store) {
  const Time now = system_time();
  const Fact claim = claim_fact(jid_of(now), now);
  store.put({&claim, 1});
}

}  // namespace jobcache
