#include "fleet/steps.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/sorting.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr size_t kFactsInStep = 20'000;
constexpr size_t kJobsInRead = 2000;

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

// `facts` are sorted, and are all that their jobs have.
void note_lone_returns(Step& step, std::span<const Fact> facts) {
  while (!facts.empty()) {
    const auto own = facts_of(facts, {Space::kJobs, {0, facts.front().job}});
    if (std::ranges::count(own, Kind::kReturn, &Fact::kind) == 1) {
      step.with_one_return.push_back(own.front().job);
    }
    facts = facts.subspan(own.size());
  }
}

// One read for each kind of each job. `wanted` is sorted.
void read_by_keys(Facts& all, Storage& storage, std::span<const FactId> wanted, Kinds payloads) {
  for (auto next = wanted.begin(); next != wanted.end();) {
    const FactId& first = *next;
    std::vector<std::string> keys;
    for (; next != wanted.end() && next->job == first.job && next->kind == first.kind; ++next) {
      keys.push_back(next->key);
    }
    read_into(all, storage, {Space::kJobs, {&first.job, 1}, kinds(first.kind), payloads, keys});
  }
}

void put_in_order(Step& step) {
  if (!std::ranges::is_sorted(step.facts, by_identity)) std::ranges::sort(step.facts, by_identity);
  const auto same = [](const Fact& one, const Fact& other) {
    return one.identity() == other.identity();
  };
  step.facts.erase(std::unique(step.facts.begin(), step.facts.end(), same), step.facts.end());
  sort_distinct(step.damaged);
  sort_distinct(step.with_one_return);
}

// Returns whether jobs are left.
bool scan_on(Storage& storage, Position& scanned_to, Step& step) {
  JobWalker walker(storage);
  const size_t most = step.facts.size() + kFactsInStep;
  const bool ended = walker.for_each_job(
      JobRange{.after = scanned_to}, [&](const Place& place, std::span<const Fact> facts) {
        scanned_to = step.scanned.emplace_back(place.position);
        step.facts.insert(step.facts.end(), facts.begin(), facts.end());
        note_lone_returns(step, facts);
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

Facts read_payloads_of(Storage& storage, const Step& step, std::span<const FactId> returns) {
  std::vector<std::string> whole;
  std::vector<FactId> by_key;
  for (const FactId& id : returns) {
    if (std::ranges::binary_search(step.with_one_return, id.job)) {
      whole.push_back(id.job);
    } else {
      by_key.push_back(id);
    }
  }
  const Kinds wanted = kinds(Kind::kReturn);
  Facts found;
  read_into(found, storage, {Space::kJobs, whole, wanted, wanted});
  read_by_keys(found, storage, by_key, wanted);
  std::ranges::sort(found.facts, by_identity);
  return found;
}

Step step_of_changes(Storage& storage, std::vector<FactId> changes) {
  sort_distinct(changes);
  Step step{.changes = std::move(changes)};
  // A job has any number of these, so only those that changed belong in a step.
  constexpr Kinds kMany = kinds(Kind::kRoster, Kind::kReturn);
  const auto is_of_many = [](const auto& each) { return (kinds(each.kind) & kMany) != 0; };

  // A job that has just begun, with one return at most, is read whole and together with its like.
  std::vector<std::string> small;
  std::vector<std::string> others;
  std::vector<FactId> by_key;
  size_t wanted = 0;
  for (auto next = step.changes.begin();
       next != step.changes.end() && next->space == Space::kJobs;) {
    const auto first = next;
    while (next != step.changes.end() && next->space == Space::kJobs && next->job == first->job)
      ++next;
    const std::span own(first, next);
    const bool is_small =
        first->kind == Kind::kLoad && std::ranges::count(own, Kind::kReturn, &FactId::kind) <= 1;
    (is_small ? small : others).push_back(first->job);
    if (!is_small) std::ranges::copy_if(own, std::back_inserter(by_key), is_of_many);
    wanted += std::ranges::count_if(own, is_of_many);
  }
  Facts found;
  read_into(found, storage, {.jobs = small});
  note_lone_returns(step, found.facts);
  std::erase_if(found.facts, [&](const Fact& fact) {
    return is_of_many(fact) && !std::ranges::binary_search(step.changes, id_of(fact));
  });
  read_into(found, storage, {.jobs = others, .kinds = kAllKinds & ~kMany});
  read_by_keys(found, storage, by_key, 0);
  add_to_step(step, std::move(found));
  put_in_order(step);

  const auto is_gone = [&step](const std::string& jid) {
    return facts_of(step.facts, {Space::kJobs, {0, jid}}).empty();
  };
  step.overtaken = std::cmp_less(std::ranges::count_if(step.facts, is_of_many), wanted) ||
                   std::ranges::any_of(small, is_gone) || std::ranges::any_of(others, is_gone);
  return step;
}

Step step_of_jobs(Storage& storage, std::span<const std::string> jids) {
  Facts found;
  read_into(found, storage, {.jobs = jids});
  Step step;
  add_to_step(step, std::move(found));
  put_in_order(step);
  note_lone_returns(step, step.facts);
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
