#include "fleet/steps.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr size_t kFactsInStep = 20'000;
constexpr size_t kJobsInRead = 2000;
constexpr size_t kBytesOfSmallRoster = 200;

template <class Item>
void move_onto(std::vector<Item>& all, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(all));
}

void read_into(Facts& all, Storage& storage, ReadQuery query) {
  for (std::span<const std::string> rest = query.jobs; !rest.empty();) {
    query.jobs = rest.first(std::min(rest.size(), kJobsInRead));
    rest = rest.subspan(query.jobs.size());
    Facts found = storage.read(query);
    move_onto(all.facts, found.facts);
    move_onto(all.damaged, found.damaged);
    all.partial = all.partial || found.partial;
  }
}

void add_to_step(Step& step, Facts found) {
  move_onto(step.facts, found.facts);
  move_onto(step.damaged, found.damaged);
  step.partial = step.partial || found.partial;
}

void put_in_order(Step& step) {
  if (!std::ranges::is_sorted(step.facts, by_identity)) std::ranges::sort(step.facts, by_identity);
  const auto same = [](const Fact& one, const Fact& other) {
    return one.identity() == other.identity();
  };
  step.facts.erase(std::unique(step.facts.begin(), step.facts.end(), same), step.facts.end());
  sort_distinct(step.damaged);
}

// Returns whether jobs are left.
bool scan_on(Storage& storage, Position& scanned_to, Step& step) {
  JobWalker walker(storage);
  const size_t most = step.facts.size() + kFactsInStep;
  const bool ended = walker.for_each_job(
      JobRange{.after = scanned_to}, [&](const Place& place, std::span<const Fact> facts) {
        scanned_to = step.scanned.emplace_back(place.position);
        step.facts.insert(step.facts.end(), facts.begin(), facts.end());
        const auto is_loss = [facts](const Fact& fact) { return is_still_lost(fact, facts); };
        if (std::ranges::any_of(facts, is_loss)) step.damaged.push_back(scanned_to.job);
        return step.facts.size() < most;
      });
  step.partial = step.partial || walker.partial();
  step.overtaken = true;
  put_in_order(step);
  return !ended;
}

}  // namespace

Facts read_returns(Storage& storage, std::span<const FactId> returns, std::span<const Fact> heads,
                   bool with_payloads) {
  const Kinds wanted = kinds(Kind::kReturn);
  ReadQuery query{.kinds = wanted, .payloads = with_payloads ? wanted : 0};
  Facts found;
  std::vector<std::string> small;
  for (auto next = returns.begin(); next != returns.end();) {
    const std::string& jid = next->job;
    std::vector<std::string> minions;
    for (; next != returns.end() && next->job == jid; ++next) minions.push_back(next->key);
    size_t roster_bytes = 0;
    for (const Fact& fact : facts_of(heads, {Space::kJobs, {0, jid}})) {
      if (fact.kind == Kind::kRoster) roster_bytes += fact.summary.size();
    }
    if (roster_bytes <= kBytesOfSmallRoster && minions.size() == 1) {
      small.push_back(jid);
    } else {
      read_into(found, storage, {Space::kJobs, {&jid, 1}, wanted, query.payloads, minions});
    }
  }
  query.jobs = small;
  read_into(found, storage, query);
  std::erase_if(found.facts, [&](const Fact& fact) {
    return !std::ranges::binary_search(returns, id_of(fact));
  });
  std::ranges::sort(found.facts, by_identity);
  return found;
}

Step step_of_changes(Storage& storage, std::vector<FactId> changes) {
  sort_distinct(changes);
  Step step{.changes = std::move(changes)};
  std::vector<std::string> jids;
  std::vector<FactId> returns;
  for (const FactId& change : step.changes) {
    if (change.space != Space::kJobs) continue;
    if (jids.empty() || jids.back() != change.job) jids.push_back(change.job);
    if (change.kind == Kind::kReturn) returns.push_back(change);
  }
  Facts heads;
  read_into(heads, storage, {.jobs = jids, .kinds = kAllKinds & ~kinds(Kind::kReturn)});
  Facts answers = read_returns(storage, returns, heads.facts, false);
  step.overtaken = answers.facts.size() < returns.size() ||
                   std::ranges::any_of(jids, [&](const std::string& jid) {
                     return facts_of(heads.facts, {Space::kJobs, {0, jid}}).empty();
                   });
  std::erase_if(heads.facts, [&](const Fact& fact) {
    return fact.kind == Kind::kRoster && !std::ranges::binary_search(step.changes, id_of(fact));
  });
  add_to_step(step, std::move(heads));
  add_to_step(step, std::move(answers));
  put_in_order(step);
  return step;
}

Step step_of_jobs(Storage& storage, std::span<const std::string> jids) {
  Facts found;
  read_into(found, storage, {.jobs = jids});
  Step step;
  add_to_step(step, std::move(found));
  put_in_order(step);
  return step;
}

Step next_step(Storage& storage, Bookmark& bookmark) {
  FeedPage page = storage.feed(bookmark.cursor);
  Step step = step_of_changes(storage, std::move(page.changes));
  step.vacated = std::move(page.vacated);
  // A store without a feed is always too old, but its scan must get to the end.
  const bool lacks_feed = page.cursor.empty() && bookmark.cursor.empty();
  step.begins_scan = page.too_old && !(lacks_feed && bookmark.scanned_to);
  Bookmark next{std::move(page.cursor),
                step.begins_scan ? Position::oldest() : bookmark.scanned_to};
  if (next.scanned_to && !scan_on(storage, *next.scanned_to, step)) next.scanned_to.reset();
  step.more = page.more || next.scanned_to;
  if (!step.partial) bookmark = std::move(next);
  return step;
}

}  // namespace jobcache
