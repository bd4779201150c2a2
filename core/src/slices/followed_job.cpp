#include "slices/followed_job.hpp"

#include <algorithm>
#include <iterator>

#include "base/hash.hpp"
#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "slices/digest.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

// Damage and the expiry of a batch's ping are in no feed.
constexpr Duration kLongestTrusted = 5 * kMinute;
// No verdict rests on the others, and every return moves the end time.
constexpr Kinds kFollowedKinds = kAllKinds & ~kinds(Kind::kEndTime, Kind::kTold, Kind::kFutureDate);

bool is_followed(Kind kind) { return (kFollowedKinds & kinds(kind)) != 0; }

uint64_t identity_print(const Fact& fact) {
  return hash(fact.key, static_cast<uint64_t>(fact.kind));
}

// A summary's checksum covers the other fields but the start. A return's summary will not do: it
// changes when the store codes a state run that was in the spool.
uint64_t fact_print(const Fact& fact) {
  if (fact.kind != Kind::kReturn) return hash(fact.summary, static_cast<uint64_t>(fact.started));
  const int64_t numbers[] = {fact.rank, fact.started, Summary(fact).integer(kSizeField)};
  return hash(fact.master,
              hash({reinterpret_cast<const char*>(numbers), sizeof numbers}, fact.digest));
}

// Whether each return decides about its own minion alone.
bool is_plain(const JobRecord& record) {
  return record.has_load && record.job.origin != Origin::kRunner && !record.has_kills &&
         !record.from_format_1 && !record.damaged && !record.nocache && record.trimmed.empty() &&
         record.uncached.empty() && record.perhaps_queued.empty();
}

}  // namespace

FollowedJob::Changes FollowedJob::read_feed() {
  Changes changes;
  const auto note = [&](std::vector<FactId> ids) {
    for (FactId& id : ids) {
      if (id.space != Space::kJobs || id.job != jid_ || !is_followed(id.kind)) continue;
      changes.keys.push_back(std::move(id.key));
      changes.wanted |= kinds(id.kind);
    }
  };
  note(core_.storage.unshipped(Space::kJobs));
  for (bool more = true; more;) {
    FeedPage page = core_.storage.feed(cursor_);
    changes.known &= !page.too_old && std::ranges::count(page.vacated, jid_, &Position::job) == 0;
    note(std::move(page.changes));
    cursor_ = std::move(page.cursor);
    more = page.more;
  }
  if (!changes.keys.empty()) changes.keys.emplace_back();  // The load's, which tells the start.
  sort_distinct(changes.keys);
  return changes;
}

FollowedJob::News FollowedJob::read_whole() {
  Storage& storage = core_.storage;
  forget_minions();
  bool is_away = false;
  try {
    cursor_ = storage.feed("").cursor;
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    is_away = true;  // The spool may know the job.
  }
  Facts read = storage.read({.jobs = {&jid_, 1}});
  JobRecord record = record_for_verdict(storage, read, jid_);
  for (const Fact& fact : read.facts) {
    if (is_followed(fact.kind)) prints_[identity_print(fact)] = fact_print(fact);
  }
  for (std::string& minion : record.missing()) awaited_.insert(awaited_.end(), std::move(minion));
  const bool is_large = std::ssize(record.returns) + std::ssize(awaited_) >= kReturnsOfLargeJob;
  if (is_large && is_plain(record)) load_ = read.facts.front();
  outline_ = outline_of(record);
  if (!is_away && !record.partial) read_at_ = steady_time();
  return {true, std::move(read.facts), std::move(record)};
}

// As each slice of a batch has.
bool FollowedJob::adds_nobody(const Fact& fact) const {
  const Roster roster = roster_of(fact);
  return roster == Roster{.minions = roster.minions} &&
         std::ranges::all_of(roster.minions, [&](const auto& it) { return awaited_.contains(it); });
}

// Picks out the returns that are new. False if there is other news.
bool FollowedJob::take_in(Facts read, bool is_all, std::vector<Fact>& returns) {
  if (read.partial || (!read.damaged.empty() && !outline_.damaged)) return false;
  for (Fact& fact : read.facts) {
    const auto [print, is_new] = prints_.try_emplace(identity_print(fact), fact_print(fact));
    if (!is_new && print->second == fact_print(fact)) continue;
    if (!is_new || !load_) return false;
    if (fact.kind == Kind::kRoster && adds_nobody(fact)) continue;
    if (fact.kind != Kind::kReturn) return false;
    if (outline_.stored_tally->expected > 0 && !awaited_.contains(fact.key)) return false;
    returns.push_back(std::move(fact));
  }
  return !is_all || read.facts.size() == prints_.size();
}

std::optional<FollowedJob::News> FollowedJob::add(std::vector<Fact> returns) {
  Roster roster;
  for (const Fact& answer : returns) {
    if (awaited_.erase(answer.key) > 0) roster.minions.push_back(answer.key);
  }
  Tally& tally = *outline_.stored_tally;
  tally.missing -= std::ssize(roster.minions);

  News news{.facts = {*load_}};
  if (!roster.minions.empty())
    news.facts.push_back(roster_fact(jid_, std::move(roster), {load_->time, {}}));
  std::ranges::move(returns, std::back_inserter(news.facts));
  news.record = std::move(assemble(news.facts, false).front());
  // The last word on a job is that of one reading, as a command's is.
  if (!is_plain(news.record) || (tally.expected > 0 && tally.missing == 0)) return std::nullopt;
  const Tally added = news.record.tally();
  tally.succeeded += added.succeeded;
  tally.failed += added.failed;
  return news;
}

std::optional<FollowedJob::News> FollowedJob::catch_up() {
  // It stays empty if anything throws.
  const std::optional<Time> read_at = std::exchange(read_at_, std::nullopt);
  if (!read_at || steady_time() - *read_at > kLongestTrusted) return read_whole();
  std::vector<Fact> returns;
  try {
    Changes changes = read_feed();
    if (!changes.known) changes = {.known = false, .wanted = kFollowedKinds};
    if (!changes.known || !changes.keys.empty()) {
      const ReadQuery query{Space::kJobs, {&jid_, 1}, changes.wanted, 0, changes.keys};
      if (prints_.empty() || !take_in(core_.storage.read(query), !changes.known, returns))
        return read_whole();
    }
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;
    return read_whole();
  }
  std::optional<News> news;
  if (!returns.empty() && !(news = add(std::move(returns)))) return read_whole();
  read_at_ = read_at;
  return news;
}

void FollowedJob::forget_minions() {
  prints_ = decltype(prints_)();
  awaited_.clear();
  load_.reset();
}

}  // namespace jobcache
