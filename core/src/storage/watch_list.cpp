#include "storage/watch_list.hpp"

#include "base/hash.hpp"

namespace jobcache {
namespace {

Fact mark_of(const WatchedJob& job) {
  return {.kind = Kind::kFinished,
          .job = job.jid,
          .rank = job.due,
          .digest = job.id,
          .time = job.since};
}

}  // namespace

void WatchList::add(const Fact& load) {
  queue_.add({{mark_of({load.job, hash(load.master, load.rank), load.time})}});
}

WatchedJobs WatchList::take(Time now) {
  bool any_due = false;
  queue_.for_each_record(
      [&](const Record& mark) { any_due |= WatchedJob{.due = mark.fact.rank}.is_due(now); });
  WatchedJobs taken;
  if (!any_due) return taken;
  for (const std::string& name : queue_.generations()) {
    auto generation = queue_.open(name, O_RDWR);
    if (!generation || !generation->lock_for_shipping()) continue;
    taken.files.push_back(name);
    generation->for_each(0, [&](const Record& record) {
      const Fact& mark = record.fact;
      taken.jobs.push_back({mark.job, mark.digest, mark.time, mark.rank});
      return true;
    });
  }
  return taken;
}

void WatchList::replace(const WatchedJobs& taken, std::span<const WatchedJob> by) {
  std::vector<Fact> marks;
  for (const WatchedJob& job : by) marks.push_back(mark_of(job));
  if (!marks.empty()) queue_.add(marks, true);
  for (const std::string& name : taken.files) {
    if (const auto generation = queue_.open(name, O_RDWR)) queue_.remove(*generation);
  }
}

}  // namespace jobcache
