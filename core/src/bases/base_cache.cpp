#include "bases/base_cache.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "base/units.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

constexpr Duration kCheckCopiesEvery = kMinute;

constexpr size_t kBasesTried = 4;
constexpr size_t kBasesLookedAt = 8;
constexpr size_t kBytesOfCachedBases = size_t{16} << 20;
constexpr size_t kBytesOfBaseIndex = size_t{256} << 10;

// A new base is made about when this many times its room has been lost to a poor fit.
constexpr size_t kLossBeforeNewBase = 4;
constexpr size_t kRoomBesideBase = 600;

}  // namespace

std::optional<BaseCache::CodedRun> BaseCache::code(const Fact& fact) {
  std::string room;
  Value payload;
  try {
    payload = Value::trusted(payload_of(fact, room));
  } catch (const Error&) {
    return std::nullopt;  // It is damaged, and stays as it is.
  }
  const Run run{fact, payload, columns_of(payload, fact.key), as_base_owner(fact.job)};
  const size_t least = run.columns.timings.size();

  forget_some();
  Coding best = best_coding(run);
  if (is_worth_replacing(run, best, least)) {
    look_for_bases(run);
    best = best_coding(run);
  }
  if (is_worth_replacing(run, best, least)) consider_new_base(run, best);
  if (best.base == 0) return std::nullopt;

  Entry& entry = entries_.at(best.base);
  entry.used = ++uses_;
  if (entry.base->decode(best.bytes, fact.key, payload.bytes().size()) != payload.bytes()) {
    return std::nullopt;
  }
  return CodedRun{against_base(fact, best.base, best.bytes), best.base, entry.content.start};
}

// The open bases that `run` may use, or else those that belong to other jobs. The newest of its own
// tree come first.
std::vector<uint64_t> BaseCache::candidates(const Run& run, bool of_other_jobs) {
  std::vector<std::tuple<bool, Time, int64_t, uint64_t>> ranked;
  for (const auto& [id, entry] : entries_) {
    const BaseContent& content = entry.content;
    const bool may_use = content.owner == kSharedBase || content.owner == run.job;
    if (entry.open && may_use != of_other_jobs &&
        std::abs(run.fact.time - content.time) < kBaseServes) {
      ranked.emplace_back(is_of_tree(content.start, run.columns.tree), content.time, entry.used,
                          id);
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<uint64_t> ids;
  for (const auto& each : ranked) {
    if (ids.size() < kBasesTried) ids.push_back(std::get<uint64_t>(each));
  }
  return ids;
}

// Tries bases until one fits well.
BaseCache::Coding BaseCache::best_coding(const Run& run) {
  Coding best;
  for (const uint64_t id : candidates(run, false)) {
    const Entry& entry = entries_.at(id);
    const bool same_tree = is_of_tree(entry.content.start, run.columns.tree);
    if (best.suits && !same_tree) break;
    if (!is_still_open(id)) continue;
    std::string bytes = entry.base->encode(run.columns);
    const bool fits_well = bytes.size() < run.columns.timings.size() + entry.size / 8;
    if (best.base == 0 || bytes.size() < best.bytes.size()) {
      best = {id, std::move(bytes), same_tree || fits_well};
    }
    if (fits_well) break;
  }
  return best;
}

// Chance stands in for adding up losses, which a process that stores one return cannot do.
bool BaseCache::is_worth_replacing(const Run& run, const Coding& best, size_t size_then) const {
  if (!best.suits) return true;
  const size_t room_of_base = 2 * entries_.at(best.base).size + kRoomBesideBase;
  return size_then + run.fact.digest % (kLossBeforeNewBase * room_of_base) < best.bytes.size();
}

// A shared base is what the run has in common with the base of another job. It is preferred if it
// gains an eighth of what the run's own would, which fits no other run as well. Otherwise that one
// waits for the next job.
void BaseCache::consider_new_base(const Run& run, Coding& best) {
  BaseContent chosen{base_start(run.columns.tree, run.fact.time), run.fact.time, run.job,
                     base_text_of(run.payload, run.fact.key)};
  std::string bytes = Base(chosen.text).encode(run.columns);
  size_t size_to_beat = best.suits ? (bytes.size() + 7 * best.bytes.size()) / 8 : SIZE_MAX;
  for (const uint64_t id : candidates(run, true)) {
    const Entry& other = entries_.at(id);
    if (!is_of_tree(other.content.start, run.columns.tree)) break;
    const Texts common = texts_in_base(other.base->text(), run.fact.key).value_or(Texts());
    std::string text = base_text_of(run.payload, run.fact.key, &common);
    std::string shared_bytes = Base(text).encode(run.columns);
    if (shared_bytes.size() > size_to_beat) continue;
    size_to_beat = shared_bytes.size();
    chosen.owner = kSharedBase;
    chosen.text = std::move(text);
    bytes = std::move(shared_bytes);
  }
  if (!is_worth_replacing(run, best, bytes.size())) return;
  // The store will drop the return of such a job, and must keep no part of it.
  if (!store_.read({.jobs = {&run.fact.job, 1}, .kinds = kinds(Kind::kNocache)}).empty()) return;
  std::optional<StoredBase> stored = create_base(store_, std::move(chosen));
  if (!stored) return;
  best = {stored->id, std::move(bytes), true};
  remember(std::move(*stored)).check_at = steady_time() + kCheckCopiesEvery;
}

void BaseCache::look_for_bases(const Run& run) {
  const uint64_t tree = run.columns.tree;
  std::vector<uint64_t> ids =
      list_bases(store_, base_start(tree, run.fact.time - kBaseServes),
                 base_start(tree, run.fact.time + kBaseServes), kBasesLookedAt);
  std::erase_if(ids, [&](uint64_t id) { return entries_.contains(id); });
  for (StoredBase& stored : read_bases(store_, ids, BaseDetail::kContent)) {
    if (stored.content) remember(std::move(stored));
  }
}

// This process may have the only sound text of a base whose copies have rotted.
bool BaseCache::is_still_open(uint64_t id) {
  Entry& entry = entries_.at(id);
  if (steady_time() < entry.check_at) return true;
  StoredBase stored = read_base(store_, id);
  if (stored.state == BaseState::kOpen && !stored.is_sound()) {
    stored.content = entry.content;
    stored.content->text = entry.base->text();
    mend_base(store_, stored);
  }
  entry.check_at = steady_time() + kCheckCopiesEvery;
  return entry.open = stored.state == BaseState::kOpen && stored.has_first;
}

void BaseCache::note_closed(uint64_t id) {
  if (const auto found = entries_.find(id); found != entries_.end()) found->second.open = false;
}

BaseCache::Entry& BaseCache::remember(StoredBase stored) {
  auto base = std::make_shared<Base>(std::exchange(stored.content->text, {}));
  return entries_[stored.id] = {.base = std::move(base),
                                .content = *stored.content,
                                .size = stored.size,
                                .open = stored.state == BaseState::kOpen,
                                .used = ++uses_};
}

void BaseCache::forget_some() {
  for (;;) {
    size_t bytes = 0;
    for (const auto& each : entries_)
      bytes += 2 * each.second.base->text().size() + kBytesOfBaseIndex;
    if (bytes <= kBytesOfCachedBases || entries_.size() == 1) return;
    entries_.erase(
        std::ranges::min_element(entries_, {}, [](auto& each) { return each.second.used; }));
  }
}

bool BaseCache::attach(std::span<Fact> facts) {
  std::vector<std::pair<Fact*, uint64_t>> coded;
  std::vector<uint64_t> unknown;
  for (Fact& fact : facts) {
    if (!needs_base(fact)) continue;
    const uint64_t id = coded.emplace_back(&fact, base_id_of(fact)).second;
    if (!entries_.contains(id)) unknown.push_back(id);
  }
  if (coded.empty()) return true;
  sort_distinct(unknown);
  for (StoredBase& stored : read_bases(store_, unknown, BaseDetail::kContent)) {
    if (stored.content) remember(std::move(stored));
  }
  bool all = true;
  for (const auto& [fact, id] : coded) {
    const auto found = entries_.find(id);
    all = all && found != entries_.end();
    if (found == entries_.end()) continue;
    fact->base = found->second.base;
    found->second.used = ++uses_;
  }
  forget_some();
  return all;
}

}  // namespace jobcache
