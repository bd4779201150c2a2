#include "mirrors/job_messages.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <set>

#include "base/packer.hpp"
#include "base/sorting.hpp"
#include "facts/kinds.hpp"
#include "fleet/steps.hpp"
#include "mirrors/job_news.hpp"
#include "storage/mirror_queue.hpp"

namespace jobcache {
namespace {

constexpr size_t kJobsLookedAtOnce = 1000;
constexpr size_t kMostOverdueInStep = 10'000;
constexpr Duration kPauseWithoutFeed = 20 * kSecond;

// How far a mirror has been told of jobs.
struct JobProgress {
  Bookmark bookmark;
  Time since = 0;    // When a master first had this mirror. What is older is history.
  Time scanned = 0;  // When a scan last ended, in a store without a feed.
  std::map<std::string, Time> open;  // As Outlook::later.

  std::string packed() const {
    MapPacker map;
    map["cursor"].binary(bookmark.cursor);
    if (const auto& position = bookmark.scanned_to) {
      map["started"].integer(position->started);
      map["job"].text(position->job);
    }
    map["since"].integer(since);
    map["scanned"].integer(scanned);
    Packer& jobs = map["open"].map(open.size());
    for (const auto& [jid, due] : open) jobs.text(jid).integer(due);
    return map.take();
  }
};

JobProgress progress_of(Core& core, const Subscription& subscription) {
  const Value stored = Value::trusted(subscription.progress);
  JobProgress progress{.bookmark = {std::string(stored["cursor"].text())},
                       .since = std::min({stored["since"].integer_or(INT64_MAX), core.now(),
                                          first_write_for(subscription.mirror, core.options)}),
                       .scanned = stored["scanned"].integer_or(0)};
  if (stored["job"]) {
    progress.bookmark.scanned_to = {stored["started"].integer_or(0),
                                    std::string(stored["job"].text())};
  }
  for (const auto& [jid, due] : stored["open"].entries())
    progress.open.emplace(jid.text(), due.integer_or(0));
  // Only a scan finds what was written before the mirror had a place in the feed.
  if (progress.since < stored["since"].integer_or(INT64_MAX)) {
    progress.bookmark.scanned_to = {std::max<Time>(progress.since - kDay, 0) - 1, {}};
    if (!stored) progress.bookmark.cursor = core.storage.feed({}).cursor;
  }
  return progress;
}

Outlook look_at(Core& core, const Subscription& to, const JobProgress& progress,
                std::span<const std::string> jids, Pace pace) {
  const auto since = [&](const std::string& jid) {
    return progress.open.contains(jid) ? 0 : progress.since;
  };
  Outlook all;
  while (!jids.empty()) {
    const auto part = jids.first(std::min(jids.size(), kJobsLookedAtOnce));
    jids = jids.subspan(part.size());
    Outlook outlook = look_at_jobs(core, to, part, since, pace);
    std::ranges::move(outlook.due, std::back_inserter(all.due));
    all.later.merge(outlook.later);
  }
  std::ranges::stable_sort(all.due, {}, &JobNews::updated);
  return all;
}

// Moves `progress` past the news that it gives. Sets `more` if another step waits.
std::vector<JobNews> next_news(Core& core, const Subscription& to, JobProgress& progress, Pace pace,
                               bool& more) {
  const bool reads_feed = pace != Pace::kShipper || !progress.bookmark.cursor.empty() ||
                          progress.bookmark.scanned_to ||
                          std::abs(core.now() - progress.scanned) >= kPauseWithoutFeed;
  const Step step = reads_feed ? next_step(core.storage, progress.bookmark) : Step();
  if (step.partial) throw Error(Error::kUnavailable, "a mirror waits for the store");
  const Time now = core.now();
  if (reads_feed && progress.bookmark.cursor.empty() && !step.more) progress.scanned = now;
  std::vector<std::string> jids;
  for (const Fact& fact : step.facts) {
    if (fact.kind == Kind::kLoad && may_be_news(to.when, job_of(fact))) jids.push_back(fact.job);
  }
  size_t overdue = 0;
  for (const auto& [jid, due] : progress.open) {
    // One that lies too far ahead was set by a wrong clock.
    const bool is_due = due <= now || due - now - kHour > core.options.abandon_after;
    if (is_due ? ++overdue <= kMostOverdueInStep
               : pace != Pace::kShipper && due <= now + kGathering) {
      jids.push_back(jid);
    }
  }
  more = step.more || overdue > kMostOverdueInStep;
  sort_distinct(jids);
  Outlook outlook = look_at(core, to, progress, jids, pace);
  for (const std::string& jid : jids) progress.open.erase(jid);
  progress.open.merge(outlook.later);
  return std::move(outlook.due);
}

// A spool of the second format lists the jobs that a mirror was waiting for, as a queue of marks.
std::string old_watch_list(const Options& options, std::string_view mirror) {
  return mirror_folder(mirror, options) + "/jobs";
}

bool add_watched_jobs(const Options& options, std::string_view mirror, JobProgress& progress) {
  if (options.spool_dir.empty()) return false;
  LogLines unused;
  bool any = false;
  Queue(old_watch_list(options, mirror), true, options, unused)
      .for_each_record([&](const Record& mark) {
        progress.open[mark.fact.job] = 0;
        any = true;
      });
  return any;
}

}  // namespace

Told tell_of_jobs(Core& core, size_t mirror, Pace pace) {
  const Subscription to = read_subscription(core, core.options.mirrors[mirror], Mirror::kJobs);
  if (to.is_taken(core)) return Told::kBusy;
  JobProgress progress = progress_of(core, to);
  const bool had_list = add_watched_jobs(core.options, to.mirror, progress);
  bool more = false;
  Telling telling;
  for (const JobNews& news : next_news(core, to, progress, pace, more)) {
    telling.messages.push_back(message_of(core, news));
    telling.intents.push_back(news.intent);
    telling.marks.push_back(news.mark);
  }
  telling.progress = progress.packed();
  if (!tell(core, mirror, to, telling)) return Told::kSome;
  if (had_list) std::filesystem::remove_all(old_watch_list(core.options, to.mirror));
  return more ? Told::kSome : Told::kAll;
}

void count_untold_jobs(Core& core, const Mirror& mirror, Untold& untold) {
  const Subscription to = read_subscription(core, mirror, Mirror::kJobs);
  JobProgress progress = progress_of(core, to);
  add_watched_jobs(core.options, to.mirror, progress);
  std::set<std::pair<std::string, std::string>> seen;
  for (bool more = true; more;) {
    for (const JobNews& news : next_news(core, to, progress, Pace::kNow, more)) {
      if (seen.emplace(news.mark.job, news.mark.key).second) untold.add(news.updated);
    }
  }
}

std::vector<std::string> untold_jobs(Core& core, std::span<const std::string> jids) {
  std::vector<std::string> untold;
  for (const Subscription& to : read_subscriptions(core, Mirror::kJobs)) {
    if (to.has_lapsed(core.now())) continue;
    JobProgress progress = progress_of(core, to);
    add_watched_jobs(core.options, to.mirror, progress);
    std::vector<std::string> suspects(jids.begin(), jids.end());
    // As a rule the mirror is nearly up to date, and few jobs need a look.
    const FeedPage page = core.storage.feed(progress.bookmark.cursor);
    if (!page.too_old && !page.more && !progress.bookmark.scanned_to) {
      std::set<std::string_view> changed;
      for (const FactId& change : page.changes) changed.insert(change.job);
      std::erase_if(suspects, [&](const std::string& jid) {
        return !changed.contains(jid) && !progress.open.contains(jid);
      });
    }
    const Outlook outlook = look_at(core, to, progress, suspects, Pace::kUpkeep);
    for (const JobNews& news : outlook.due) untold.push_back(news.mark.job);
    for (const auto& entry : outlook.later) untold.push_back(entry.first);
  }
  sort_distinct(untold);
  return untold;
}

}  // namespace jobcache
