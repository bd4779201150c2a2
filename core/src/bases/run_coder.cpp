#include "bases/run_coder.hpp"

#include <algorithm>
#include <list>

#include "base/sorting.hpp"
#include "base/units.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"
#include "store/store.hpp"

namespace jobcache {
namespace {

// A base takes returns that came within this time of its own, so that what it holds ages out.
constexpr Duration kBaseServes = kDay;
// Only spares most writers a base that is long gone. No return's safety rests on it.
constexpr Duration kTakenAsOpen = 5 * kMinute;
constexpr Duration kAskFormatEvery = 10 * kSecond;

constexpr size_t kBasesTried = 4;
constexpr size_t kBytesOfKnownBases = size_t{16} << 20;
constexpr size_t kBytesOfBaseIndex = size_t{256} << 10;

// A new base is made about when this many times its room has been lost to a poor fit.
constexpr size_t kLossBeforeNewBase = 4;
constexpr size_t kRoomBesideBase = 600;

}  // namespace

std::vector<jobcache_receipt> RunCoder::put(std::vector<const Fact*> facts, Kinds guarded) {
  std::vector<size_t> runs;
  std::set<std::string_view> nocache;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (is_state_run(*facts[i])) runs.push_back(i);
    if (facts[i]->kind == Kind::kNocache) nocache.insert(facts[i]->job);
  }
  if (runs.empty()) return store_.put_as_is(facts, guarded);
  const std::vector<const Fact*> given = facts;
  // Probes must sort last.
  const bool coding = given.back()->space != Space::kNotes && may_code();
  std::list<Fact> made;
  std::vector<uint64_t> bases(given.size());
  std::map<uint64_t, Time> used;
  for (const size_t i : runs) {
    std::optional<Fact> packed;
    if (coding && !nocache.contains(given[i]->job)) packed = coded(*given[i]);
    if (packed) {
      bases[i] = base_id_of(*packed);
      used[bases[i]] = known_.at(bases[i]).start;
      forget_some();
    } else {
      packed = self_contained(*given[i]);
    }
    if (packed) facts[i] = &made.emplace_back(std::move(*packed));
  }
  for (const auto& [id, start] : used) {
    facts.push_back(&made.emplace_back(base_state_fact(id, start, BaseState::kProbe)));
  }

  const Time began = steady_time();
  std::vector<jobcache_receipt> receipts = store_.put_as_is(facts, guarded, given);
  std::set<uint64_t> not_open;
  std::vector<uint64_t> ids;
  for (const auto& use : used) {
    const jobcache_receipt& probe = receipts[given.size() + ids.size()];
    const bool open =
        probe.verdict == JOBCACHE_KEPT && probe.rank == static_cast<int>(BaseState::kOpen);
    note_state(ids.emplace_back(use.first), open);
    if (!open) not_open.insert(use.first);
  }
  if (steady_time() - began > kLongestProbe) not_open = not_open_among(ids);
  receipts.resize(given.size());

  // A repeat may have met what a writer left that died before it could do the same.
  std::vector<const Fact*> doubtful;
  for (const size_t i : runs) {
    jobcache_receipt& receipt = receipts[i];
    const bool repeat = receipt.verdict == JOBCACHE_KEPT && receipt.digest == given[i]->digest;
    if (repeat && receipt.rank == given[i]->rank - 1) receipt.rank = given[i]->rank;  // secure()
    if (repeat || not_open.contains(bases[i])) doubtful.push_back(given[i]);
  }
  if (!doubtful.empty() && (coding || may_code())) secure(given, doubtful, guarded);
  return receipts;
}

// Where the store holds one of `doubtful` against a base that is not open, expiry may have missed
// it. It is stored again with no base, and ranked just ahead so that it takes its own place.
void RunCoder::secure(std::span<const Fact* const> facts, std::span<const Fact* const> doubtful,
                      Kinds guarded) {
  std::vector<std::string> jobs;
  std::vector<std::string> keys;
  for (const Fact* fact : doubtful) {
    if (jobs.empty() || jobs.back() != fact->job) jobs.push_back(fact->job);
    keys.push_back(fact->key);
  }
  if (jobs.size() > 1) keys.clear();  // A store would try each key in each job.
  std::vector<Fact> stored = store_.read({Space::kJobs, jobs, kinds(Kind::kReturn), 0, keys});
  std::erase_if(stored, [](const Fact& fact) { return base_id_of(fact) == 0; });
  std::ranges::sort(stored, by_identity);
  std::vector<uint64_t> ids;
  for (const Fact& fact : stored) ids.push_back(base_id_of(fact));
  const std::set<uint64_t> not_open = not_open_among(ids);
  if (not_open.empty()) return;

  std::list<Fact> made;
  std::vector<const Fact*> again;
  for (const Fact* fact : facts) {
    if (fact->kind == Kind::kLoad) again.push_back(fact);  // Its job may expire meanwhile.
    if (!is_state_run(*fact)) continue;
    const auto held = std::ranges::lower_bound(stored, *fact, by_identity);
    if (held == stored.end() || held->identity() != fact->identity() ||
        held->digest != fact->digest || !not_open.contains(base_id_of(*held))) {
      continue;
    }
    again.push_back(&made.emplace_back(resealed(*held, *fact, held->rank - 1)));
  }
  if (!made.empty()) store_.put_as_is(again, guarded);
}

std::set<uint64_t> RunCoder::not_open_among(std::vector<uint64_t> ids) {
  sort_distinct(ids);
  std::set<uint64_t> not_open;
  for (const StoredBase& stored : read_bases(store_, ids, false)) {
    note_state(stored.id, stored.state == BaseState::kOpen);
    if (stored.state != BaseState::kOpen) not_open.insert(stored.id);
  }
  return not_open;
}

void RunCoder::note_state(uint64_t id, bool open) {
  const auto found = known_.find(id);
  if (found != known_.end()) found->second.open_until = open ? steady_time() + kTakenAsOpen : 0;
}

// While a base is open the format is beyond doubt. Otherwise the store may be a restored one.
bool RunCoder::may_code() {
  const Time now = steady_time();
  if (!may_code_ || now < old_format_until_) return false;
  const auto is_open = [now](const auto& each) { return each.second.open_until > now; };
  if (std::ranges::any_of(known_, is_open) || store_.format() >= kFormatWithBases) return true;
  old_format_until_ = now + kAskFormatEvery;
  return false;
}

std::optional<Fact> RunCoder::coded(const Fact& run) {
  std::string room;
  Value payload;
  try {
    payload = Value::trusted(payload_of(run, room));
  } catch (const Error&) {
    return std::nullopt;  // It is damaged, and stays as it is.
  }
  const Columns columns = columns_of(payload, run.key);

  // Chance stands in for adding up losses, which a process that stores one return cannot do.
  Coding best = best_coding(columns, run.time);
  const auto is_worth_replacing = [&](size_t size_then) {
    if (!best.at_home) return true;
    const size_t room_of_base = 2 * known_.at(best.base).size + kRoomBesideBase;
    return size_then + run.digest % (kLossBeforeNewBase * room_of_base) < best.bytes.size();
  };
  if (is_worth_replacing(columns.timings.size())) {
    look_for_bases(columns.tree, run.time);
    best = best_coding(columns, run.time);
  }
  if (is_worth_replacing(columns.timings.size())) {
    const auto base = std::make_shared<Base>(base_text_of(payload, run.key));
    std::string bytes = base->encode(columns);
    if (is_worth_replacing(bytes.size())) {
      // The store will drop the return of such a job, and must keep no part of it.
      if (!store_.read({.jobs = {&run.job, 1}, .kinds = kinds(Kind::kNocache)}).empty() ||
          store_.format() < kFormatWithBases) {
        return std::nullopt;
      }
      const StoredBase stored =
          create_base(store_, columns.tree, base->text(), {run.time, run.master});
      remember(stored, base);
      best = {stored.id, std::move(bytes)};
    }
  }
  KnownBase& known = known_.at(best.base);
  known.used = ++uses_;
  if (known.base->decode(best.bytes, run.key, payload.bytes().size()) != payload.bytes()) {
    return std::nullopt;
  }
  return against_base(run, best.base, best.bytes);
}

// Tries the newest bases of the run's tree, then of any, until one fits well.
RunCoder::Coding RunCoder::best_coding(const Columns& columns, Time time) {
  const Time now = steady_time();
  std::vector<std::tuple<bool, Time, uint64_t>> candidates;
  for (const auto& [id, known] : known_) {
    if (known.open_until <= now || std::abs(time - known.time) >= kBaseServes) continue;
    candidates.emplace_back(is_of_tree(known.start, columns.tree), known.time, id);
  }
  std::ranges::sort(candidates, std::greater());
  candidates.resize(std::min(candidates.size(), kBasesTried));
  Coding best;
  for (const auto& [same_tree, made, id] : candidates) {
    if (best.at_home && !same_tree) break;
    const KnownBase& known = known_.at(id);
    std::string bytes = known.base->encode(columns);
    const bool fits_well = bytes.size() < columns.timings.size() + known.size / 8;
    if (best.base == 0 || bytes.size() < best.bytes.size()) {
      best = {id, std::move(bytes), same_tree || fits_well};
    }
    if (fits_well) break;
  }
  return best;
}

void RunCoder::look_for_bases(uint64_t tree, Time time) {
  const Time now = steady_time();
  std::vector<uint64_t> ids = list_bases(store_, base_start(tree, time - kBaseServes),
                                         base_start(tree, time + kBaseServes), kBasesTried);
  std::erase_if(ids,
                [&](uint64_t id) { return known_.contains(id) && known_[id].open_until > now; });
  for (const StoredBase& stored : read_bases(store_, ids, true)) {
    if (stored.has_both()) remember(stored);
  }
}

void RunCoder::remember(const StoredBase& stored, std::shared_ptr<Base> base) {
  const Fact& copy = *stored.copy();
  KnownBase& known = known_[stored.id];
  if (!base) base = known.base;
  if (!base) base = std::make_shared<Base>(std::string(Value::trusted(payload_of(copy)).text()));
  known = {std::move(base), stored.start, copy.time, copy.payload.size(), 0, ++uses_};
  note_state(stored.id, stored.state == BaseState::kOpen && stored.has_both());
}

void RunCoder::forget_some() {
  for (;;) {
    size_t bytes = 0;
    for (const auto& each : known_)
      bytes += 2 * each.second.base->text().size() + kBytesOfBaseIndex;
    if (bytes <= kBytesOfKnownBases || known_.size() == 1) return;
    known_.erase(std::ranges::min_element(known_, {}, [](auto& each) { return each.second.used; }));
  }
}

bool RunCoder::attach_bases(std::span<Fact> facts) {
  std::vector<std::pair<Fact*, uint64_t>> coded;
  std::vector<uint64_t> unknown;
  for (Fact& fact : facts) {
    if (!needs_base(fact)) continue;
    const uint64_t id = coded.emplace_back(&fact, base_id_of(fact)).second;
    if (!known_.contains(id)) unknown.push_back(id);
  }
  if (coded.empty()) return true;
  sort_distinct(unknown);
  for (const StoredBase& stored : read_bases(store_, unknown, true)) {
    if (stored.copy() != nullptr) remember(stored);
  }
  bool all = true;
  for (const auto& [fact, id] : coded) {
    const auto known = known_.find(id);
    all = all && known != known_.end();
    if (known == known_.end()) continue;
    fact->base = known->second.base;
    known->second.used = ++uses_;
  }
  forget_some();
  return all;
}

}  // namespace jobcache
