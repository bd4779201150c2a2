#include "bases/coded_store.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "base/sorting.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "store/losses.hpp"

namespace jobcache {

std::vector<jobcache_receipt> CodedStore::put(std::span<const Fact> facts, Kinds guarded) {
  std::vector<size_t> runs;
  std::set<std::string_view> nocache;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (is_state_run(facts[i])) runs.push_back(i);
    if (facts[i].kind == Kind::kNocache) nocache.insert(facts[i].job);
  }
  if (runs.empty() || !store_.may_hold_bases()) return store_.put(facts, guarded);

  store_.open_for_writing();
  std::vector<Store::Offer> offers;
  for (const Fact& fact : facts) offers.push_back({&fact, &fact});
  std::list<Fact> made;
  std::vector<uint64_t> base_of(facts.size());
  std::map<uint64_t, Time> used;
  for (const size_t i : runs) {
    auto coded = nocache.contains(facts[i].job) ? std::nullopt : bases_.code(facts[i]);
    if (!coded) continue;
    base_of[i] = coded->base;
    used[coded->base] = coded->base_start;
    offers[i].stored = &made.emplace_back(std::move(coded->fact));
  }
  std::vector<uint64_t> ids;
  for (const auto& [id, start] : used) {
    const Fact& probe = made.emplace_back(base_state_fact(id, start, BaseState::kProbe));
    offers.push_back({&probe, &probe});
    ids.push_back(id);
  }

  const Time began = steady_time();
  std::vector<jobcache_receipt> receipts = store_.put_offers(offers, guarded);
  std::set<uint64_t> not_open;
  for (size_t i = 0; i < ids.size(); ++i) {
    const jobcache_receipt& probe = receipts[facts.size() + i];
    if (probe.verdict == JOBCACHE_KEPT && probe.rank == static_cast<int>(BaseState::kOpen))
      continue;
    not_open.insert(ids[i]);
    bases_.note_closed(ids[i]);
  }
  if (steady_time() - began > kLongestProbe) not_open = not_open_among(ids);
  receipts.resize(facts.size());

  // A repeat may have met what a writer left that died before it could do the same.
  std::vector<const Fact*> doubtful;
  for (const size_t i : runs) {
    jobcache_receipt& receipt = receipts[i];
    const bool repeat = receipt.verdict == JOBCACHE_KEPT && receipt.digest == facts[i].digest;
    if (repeat && receipt.rank == facts[i].rank - 1) receipt.rank = facts[i].rank;  // Stored again.
    if (repeat || not_open.contains(base_of[i])) doubtful.push_back(&facts[i]);
  }
  if (!doubtful.empty()) store_again_without_base(facts, doubtful, guarded);
  return receipts;
}

// Where the store holds one of `doubtful` against a base that is not open, expiry may have missed
// it. It is stored again with no base, and ranked just ahead so that it takes its own place.
void CodedStore::store_again_without_base(std::span<const Fact> facts,
                                          std::span<const Fact* const> doubtful, Kinds guarded) {
  std::vector<std::string> jobs;
  std::vector<std::string> keys;
  for (const Fact* fact : doubtful) {
    jobs.push_back(fact->job);
    keys.push_back(fact->key);
  }
  sort_distinct(jobs);
  sort_distinct(keys);
  if (jobs.size() > 1) keys.clear();  // A store would try each key in each job.
  std::vector<Fact> stored = store_.read({Space::kJobs, jobs, kinds(Kind::kReturn), 0, keys});
  std::erase_if(stored, [](const Fact& fact) { return base_id_of(fact) == 0; });
  std::ranges::sort(stored, by_identity);
  std::vector<uint64_t> ids;
  for (const Fact& fact : stored) ids.push_back(base_id_of(fact));
  const std::set<uint64_t> not_open = not_open_among(ids);

  std::vector<Fact> again;
  for (const Fact& fact : facts) {
    const auto held = std::ranges::lower_bound(stored, fact, by_identity);
    if (held != stored.end() && held->identity() == fact.identity() && is_state_run(fact) &&
        held->digest == fact.digest && not_open.contains(base_id_of(*held))) {
      again.push_back(resealed(*held, fact, held->rank - 1));
    }
  }
  if (again.empty()) return;
  for (const Fact& fact : facts) {
    if (fact.kind == Kind::kLoad) again.push_back(fact);  // Its job may have expired meanwhile.
  }
  store_.put(again, guarded);
}

std::set<uint64_t> CodedStore::not_open_among(std::vector<uint64_t> ids) {
  sort_distinct(ids);
  std::set<uint64_t> not_open;
  for (const StoredBase& stored : read_bases(store_, ids, BaseDetail::kState)) {
    if (stored.state == BaseState::kOpen) continue;
    not_open.insert(stored.id);
    bases_.note_closed(stored.id);
  }
  return not_open;
}

std::vector<Fact> CodedStore::read(const ReadQuery& query, Losses* lost) {
  const auto read_facts = [&] {
    return lost != nullptr ? read_noting_losses(store_, query, *lost) : store_.read(query);
  };
  std::vector<Fact> facts = read_facts();
  if ((query.payloads & kinds(Kind::kReturn)) == 0 || bases_.attach(facts)) return facts;
  facts = read_facts();  // They may have expired just now, and their base after them.
  bases_.attach(facts);
  return facts;
}

}  // namespace jobcache
