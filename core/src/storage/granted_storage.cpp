#include "storage/granted_storage.hpp"

#include <algorithm>
#include <set>

#include "base/hash.hpp"
#include "base/registered.hpp"
#include "base/sorting.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "facts/kill.hpp"
#include "facts/kinds.hpp"
#include "facts/loss.hpp"
#include "facts/seal.hpp"
#include "facts/withheld.hpp"
#include "storage/job_walker.hpp"

namespace jobcache {
namespace {

constexpr size_t kJobsJudgedAtOnce = 32;     // Each may list a whole fleet.
constexpr size_t kMostOutsidersKept = 1000;  // More than a master has syndics.
constexpr size_t kBytesOfLargeRoster = 1000;
constexpr size_t kMostLargeRostersKept = 100;

Options without_grant(Options options) {
  options.grant.reset();
  options.read_only = true;
  return options;
}

Time start_by(const Fact& fact) {
  return std::min(time_of_jid(fact.job).value_or(fact.time), fact.time);
}

// A job that starts at the time in its jid does so whoever answers.
bool may_move(const std::string& jid, Time started) { return time_of_jid(jid) != started; }

bool comes_before(const ScanQuery& query, const Position& one, const Position& other) {
  return query.newest_first ? other < one : one < other;
}

bool is_unasked(const Job& job) {
  return job.origin == Origin::kScheduled || job.origin == Origin::kSaltCall;
}

}  // namespace

bool shows(const Grant& grant, std::string_view minion) {
  return any_glob_matches(grant.minions, minion);
}

bool shows_results(const Grant& grant, std::string_view minion) {
  return any_glob_matches(grant.results, minion);
}

std::unique_ptr<Storage> open_storage(const Options& options) {
  if (options.grant) return std::make_unique<GrantedStorage>(options);
  return std::make_unique<Storage>(options);
}

// What a grant shows of one job. It rests on whom the job was sent to, never on what others said.
struct GrantedStorage::JobView {
  bool is_addressed = false;  // To a granted minion.
  bool shows_load = false;
  LoadView load;
  std::optional<Fact> first_return;  // Of a granted minion.
  std::optional<Fact> own_load;      // Derived from that, where an outsider's took its place.
  Time started = INT64_MAX;

  bool is_visible() const { return is_addressed || shows_load || first_return; }
};

GrantedStorage::GrantedStorage(const Options& options)
    : grant_(*options.grant),
      unlimited_(without_grant(options)),
      whole_(unlimited_, grant_.has_all_minions()) {}

struct GrantedStorage::CutRoster {
  Roster seen;
  std::string syndic;
  std::vector<std::string> outsiders;  // The first of them.
};

// A roster may list the whole fleet, and every read of its job needs it.
std::shared_ptr<const GrantedStorage::CutRoster> GrantedStorage::cut(const Fact& roster) const {
  const uint64_t key = hash(roster.summary);
  std::unique_lock lock(cut_mutex_);
  if (const auto kept = cut_.find(key); kept != cut_.end()) return kept->second;
  lock.unlock();

  const auto made = std::make_shared<CutRoster>();
  Roster& seen = made->seen = roster_of(roster);
  for (auto* list : {&seen.minions, &seen.dropped, &seen.excused}) {
    std::erase_if(*list, [&](const std::string& minion) {
      if (shows(grant_, minion)) return false;
      if (list != &seen.excused && made->outsiders.size() < kMostOutsidersKept)
        made->outsiders.push_back(minion);
      return true;
    });
    list->shrink_to_fit();
  }
  made->syndic = seen.syndic;
  if (!shows(grant_, seen.syndic)) seen.syndic.clear();
  if (roster.summary.size() < kBytesOfLargeRoster) return made;
  lock.lock();
  if (cut_.size() >= kMostLargeRostersKept) cut_.erase(cut_.begin());
  return cut_[key] = made;
}

// From its load and its rosters.
GrantedStorage::JobView GrantedStorage::view_from(std::span<const Fact> heads) const {
  std::optional<Job> job;
  bool is_derived = false;
  std::vector<std::string> sent_to;
  std::set<std::string> syndics;
  for (const Fact& fact : heads) {
    if (fact.kind == Kind::kLoad)
      std::tie(job, is_derived) = std::pair(job_of(fact), is_derived_load(fact));
    if (fact.kind != Kind::kRoster) continue;
    const auto roster = cut(fact);
    for (const auto* list : {&roster->seen.minions, &roster->seen.dropped, &roster->outsiders})
      sent_to.insert(sent_to.end(), list->begin(), list->end());
    syndics.insert(roster->syndic);
  }
  // A minion can send a return under any jid, which must not give its team the job's arguments.
  const bool is_own = job && is_unasked(*job);
  if (is_own && sent_to.empty()) sent_to = job->targets;

  JobView view;
  std::vector<std::string> granted;
  for (std::string& minion : sent_to) {
    if (!shows(grant_, minion)) {
      view.load.is_part |= !syndics.contains(minion);
      continue;
    }
    view.load.with_arguments |= shows_results(grant_, minion);
    granted.push_back(std::move(minion));
  }
  // A load that was derived from a return is what that minion said.
  const bool is_theirs =
      is_derived && !(is_own && job->targets.size() == 1 && shows(grant_, job->targets[0]));
  view.is_addressed = !granted.empty();
  view.shows_load = grant_.has_all_minions() || (!granted.empty() && !is_theirs);
  if (view.load.is_part && job && job->targets != std::vector<std::string>{"*"}) {
    sort_distinct(granted);
    view.load.targets = std::move(granted);
  }
  for (const Fact& fact : heads) {
    if (fact.kind == Kind::kRoster || view.shows_load)
      view.started = std::min(view.started, start_by(fact));
  }
  return view;
}

// A minion's own job stays its own, even if an outsider was first to use that jid.
void GrantedStorage::look_past_load(JobView& view, std::span<const Fact> heads) {
  if (heads.empty() || !is_derived_load(heads[0])) return;
  const Fact& first = *view.first_return;
  const Kinds wanted = kinds(Kind::kReturn);
  const ReadQuery query{Space::kJobs, {&first.job, 1}, wanted, wanted, {&first.key, 1}};
  for (const Fact& answer : whole_.read(query).facts) {
    std::vector<Fact> own(heads.begin(), heads.end());
    own[0] = load_fact(answer.job, Value::trusted(payload_of(answer)), LoadSource::kDerived,
                       {answer.time, answer.master});
    JobView better = view_from(own);
    if (!better.shows_load) return;
    better.own_load = std::move(own[0]);
    view = std::move(better);
  }
}

GrantedStorage::JobViews GrantedStorage::views_of(std::span<const std::string> jobs,
                                                  bool& partial) {
  JobViews views;
  for (size_t done = 0; done < jobs.size(); done += kJobsJudgedAtOnce) {
    const auto some = jobs.subspan(done, std::min(kJobsJudgedAtOnce, jobs.size() - done));
    const Facts heads = whole_.read({.jobs = some, .kinds = kinds(Kind::kLoad, Kind::kRoster)});
    std::vector<std::string> undecided;
    for (const std::string& jid : some) {
      const auto own = facts_of(heads.facts, {Space::kJobs, {0, jid}});
      const JobView& view = views[jid] = view_from(own);
      if (!view.shows_load || (!own.empty() && own[0].started != view.started))
        undecided.push_back(jid);
    }
    Facts answers = whole_.read({.jobs = undecided, .kinds = kinds(Kind::kReturn)});
    for (Fact& answer : answers.facts) {
      if (!shows_return(answer)) continue;
      JobView& view = views[answer.job];
      view.started = std::min(view.started, start_by(answer));
      if (!view.first_return || answer.time < view.first_return->time)
        view.first_return = std::move(answer);
    }
    for (const std::string& jid : undecided) {
      JobView& view = views[jid];
      if (view.first_return && !view.shows_load)
        look_past_load(view, facts_of(heads.facts, {Space::kJobs, {0, jid}}));
    }
    partial = partial || heads.partial || answers.partial;
  }
  return views;
}

bool GrantedStorage::shows_return(const Fact& answer) const {
  if (grant_.has_all_minions()) return true;
  // A runner returns under its master's name, which a glob may match.
  return shows(grant_, answer.key) &&
         std::ranges::none_of(Summary(answer)[kFunctionsField].texts(), runs_on_master);
}

// As far as an identity tells.
bool GrantedStorage::shows_id(Space space, Kind kind, std::string_view key) const {
  const bool of_minion =
      kind == Kind::kReturn || kind == Kind::kQueued || (kind == Kind::kConflict && !key.empty());
  return space != Space::kEvents && (!of_minion || shows(grant_, key));
}

std::optional<Fact> GrantedStorage::as_seen(Fact fact, const JobView& job) const {
  if (!shows_id(fact.space, fact.kind, fact.key)) return std::nullopt;
  if (const auto loss = loss_in(fact)) {
    const bool of_others = loss->kind && !shows_id(fact.space, *loss->kind, loss->key);
    const bool concerns_all = fact.space == Space::kNotes || is_old_loss_job(fact.job);
    return !of_others && (concerns_all || job.is_visible()) ? std::optional(std::move(fact))
                                                            : std::nullopt;
  }
  if (fact.space == Space::kNotes) {
    for (const NoteRule& rule : Registered<NoteRule>::all()) {
      if (rule.kind == fact.kind) return rule.as_seen(std::move(fact), grant_);
    }
    return std::nullopt;
  }
  if (fact.kind == Kind::kReturn) {
    if (!shows_return(fact)) return std::nullopt;
    return shows_results(grant_, fact.key) ? std::move(fact) : return_without_results(fact);
  }
  if (!job.is_visible()) return std::nullopt;
  if (auto kill = kill_of(fact)) {
    if (!shows(grant_, kill->minion)) return std::nullopt;
    return fact;
  }
  switch (fact.kind) {
    case Kind::kLoad:
      if (job.own_load) return load_as_seen(*job.own_load, job.load);
      if (job.shows_load) return load_as_seen(fact, job.load);
      if (!job.first_return) return std::nullopt;
      return load_told_by(*job.first_return, !fact.payload.empty());
    case Kind::kRoster: {
      Roster roster = cut(fact)->seen;
      if (!roster.batch_target.empty() && (job.load.is_part || !job.shows_load)) {
        roster.batch_target = {std::string(kNotShown)};
      }
      // It keeps its key, by which the store can be asked for it.
      return roster_under(fact, roster);
    }
    case Kind::kConflict:
    case Kind::kNocache:
    case Kind::kQueued:
      return fact;
    default:
      return std::nullopt;  // Such as the end time, which every minion's return moves.
  }
}

void GrantedStorage::filter(Facts& read, const JobViews& jobs) const {
  const JobView hidden;
  std::vector<Fact> kept;
  for (Fact& fact : read.facts) {
    const auto job = jobs.find(fact.job);
    auto seen = as_seen(std::move(fact), job != jobs.end() ? job->second : hidden);
    if (!seen) continue;
    if (seen->space == Space::kJobs && !grant_.has_all_minions()) {
      seen->started = job != jobs.end() ? job->second.started : start_by(*seen);
    }
    kept.push_back(std::move(*seen));
  }
  read.facts = std::move(kept);
  std::erase_if(read.losses, [&](const Loss& loss) {
    return loss.kind && !shows_id(loss.space.value_or(Space::kJobs), *loss.kind, loss.key);
  });
  std::erase_if(read.damaged, [&](const std::string& jid) {
    const auto job = jobs.find(jid);
    return read.losses.empty() || (job != jobs.end() && !job->second.is_visible());
  });
}

std::vector<int64_t> GrantedStorage::count_returns(std::span<const std::string> jobs) {
  if (grant_.has_all_minions()) return whole_.count_returns(jobs);
  return std::vector<int64_t>(jobs.size());  // Not known.
}

Facts GrantedStorage::read(const ReadQuery& query) {
  if (query.space == Space::kEvents) throw beyond_grant();
  Facts read = whole_.read(query);
  const bool needs_views = query.space == Space::kJobs && query.kinds != kinds(Kind::kReturn);
  filter(read, needs_views ? views_of(query.jobs, read.partial) : JobViews());
  if (!std::ranges::is_sorted(read.facts, by_identity)) std::ranges::sort(read.facts, by_identity);
  return read;
}

Facts GrantedStorage::history(const HistoryQuery& query) {
  Facts read = whole_.history(query);
  std::vector<std::string> jobs;
  for (const Fact& fact : read.facts) {
    if (fact.kind != Kind::kReturn) jobs.push_back(fact.job);
  }
  sort_distinct(jobs);
  filter(read, views_of(jobs, read.partial));
  return read;
}

// Of these jobs, any that starts elsewhere than the store says.
void GrantedStorage::note_moved(std::vector<std::string> jobs) {
  sort_distinct(jobs);
  // Any fact tells the store's start, and these kinds are the small ones.
  const Kinds small = kAllKinds & ~kinds(Kind::kReturn, Kind::kRoster);
  std::map<std::string, Time> starts;
  for (const Fact& fact : whole_.read({.jobs = jobs, .kinds = small}).facts) {
    if (may_move(fact.job, fact.started)) starts[fact.job] = fact.started;
  }
  std::erase_if(jobs, [&](const std::string& jid) { return !starts.contains(jid); });
  bool partial = false;
  for (const auto& [jid, view] : views_of(jobs, partial)) {
    if (view.is_visible() && view.started != starts[jid]) moved_[jid].insert(view.started);
  }
}

// The first call searches the store, and later ones read its feed.
void GrantedStorage::find_moved() {
  std::vector<std::string> jobs;
  for (FactId& id : whole_.unshipped(Space::kJobs)) jobs.push_back(std::move(id.job));
  note_moved(std::move(jobs));
  for (bool more = true; more;) {
    FeedPage page = whole_.feed(cursor_);
    jobs = jobs_of(page.vacated);
    for (FactId& id : page.changes) {
      if (id.space == Space::kJobs) jobs.push_back(std::move(id.job));
    }
    note_moved(std::move(jobs));
    if (page.too_old) searched_to_ = Position::oldest();
    cursor_ = std::move(page.cursor);
    more = page.more;
  }
  while (searched_to_) {
    const ScanQuery query{.after = *searched_to_};
    Page page = whole_.scan(query);
    if (page.partial) return;
    const auto next =
        page.jobs.size() < query.limit ? std::nullopt : std::optional(page.jobs.back());
    std::erase_if(page.jobs, [](const Position& at) { return !may_move(at.job, at.started); });
    note_moved(jobs_of(page.jobs));
    searched_to_ = next;
  }
}

// Where the moved jobs that the query may reach are, or once were.
std::vector<Position> GrantedStorage::moved_after(const ScanQuery& query) {
  const std::lock_guard lock(moved_mutex_);
  try {
    find_moved();
  } catch (const Error& error) {
    if (error.code() != Error::kUnavailable) throw;  // The scan will say that it is partial.
  }
  std::vector<Position> places;
  for (const auto& [jid, starts] : moved_) {
    for (const Time started : starts) {
      if (comes_before(query, query.after, {started, jid})) places.push_back({started, jid});
    }
  }
  return places;
}

Page GrantedStorage::scan(const ScanQuery& query) {
  if (query.space == Space::kEvents) throw beyond_grant();
  if (query.space != Space::kJobs || grant_.has_all_minions()) return whole_.scan(query);
  Page found;
  const auto take = [&](std::span<const Position> places) {
    std::vector<std::string> jobs = jobs_of(places);
    sort_distinct(jobs);
    const JobViews views = views_of(jobs, found.partial);
    std::ranges::copy_if(places, std::back_inserter(found.jobs), [&](const Position& at) {
      return views.at(at.job).is_visible() && views.at(at.job).started == at.started;
    });
  };
  std::vector<Position> moved = moved_after(query);
  for (ScanQuery next = query; found.jobs.size() < query.limit;) {
    next.limit = std::max(query.limit - found.jobs.size(), kJobsJudgedAtOnce);
    const Page page = whole_.scan(next);
    found.partial |= page.partial;
    take(page.jobs);
    if (page.jobs.size() < next.limit) break;
    next.after = page.jobs.back();
  }
  std::erase_if(moved, [&](const Position& at) {
    return !found.jobs.empty() && found.jobs.size() >= query.limit &&
           comes_before(query, found.jobs.back(), at);
  });
  take(moved);
  sort_distinct(found.jobs);
  if (query.newest_first) std::ranges::reverse(found.jobs);
  found.jobs.resize(std::min(found.jobs.size(), query.limit));
  return found;
}

// What is left may name jobs that are hidden. Reading those gives nothing.
FeedPage GrantedStorage::feed(std::string_view cursor, size_t limit) {
  FeedPage page = whole_.feed(cursor, limit);
  std::vector<std::string> jobs = jobs_of(page.vacated);
  for (const FactId& id : page.changes) jobs.push_back(id.job);
  sort_distinct(jobs);
  std::erase_if(page.changes,
                [&](const FactId& id) { return !shows_id(id.space, id.kind, id.key); });
  // The store cannot tell when a job leaves a place that it has only here.
  const std::lock_guard lock(moved_mutex_);
  for (const std::string& jid : jobs) {
    if (!moved_.contains(jid)) continue;
    for (const Time started : moved_[jid]) page.vacated.push_back({started, jid});
  }
  return page;
}

std::vector<FactId> GrantedStorage::unshipped(Space space) {
  std::vector<FactId> ids = whole_.unshipped(space);
  std::erase_if(ids, [&](const FactId& id) { return !shows_id(id.space, id.kind, id.key); });
  return ids;
}

}  // namespace jobcache
