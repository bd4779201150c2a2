#include "console/job_sheet.hpp"

#include <algorithm>

namespace jobcache::cli::console {
namespace {

constexpr size_t kBytesOfMinion = 200;  // With what the watch keeps of it.

constexpr std::pair<std::vector<std::string> Status::*, Names JobSheet::*> kNameLists[] = {
    {&Status::succeeded, &JobSheet::succeeded}, {&Status::failed, &JobSheet::failed},
    {&Status::missing, &JobSheet::missing},     {&Status::changed, &JobSheet::changed},
    {&Status::pending, &JobSheet::pending},     {&Status::ignored, &JobSheet::ignored}};

bool has_applied(const Status& job) {
  if (!job.jobs.empty()) return job.dry.empty() || std::ranges::any_of(job.jobs, has_applied);
  return job.dry.size() < job.arrivals.size();
}

// A runner's return stands under its master's name, but in a run that is no minion.
void drop_masters(JobSheet& sheet, const Status& job) {
  for (const Status& step : job.jobs) drop_masters(sheet, step);
  if (job.job.origin != Origin::kRunner) return;
  for (const std::string& master : job.job.targets) {
    sheet.failed_on_master |= sheet.failed.contains(master);
    for (Names* list : {&sheet.succeeded, &sheet.failed, &sheet.changed, &sheet.pending})
      list->erase(master);
  }
}

// Takes the lists out of `news`.
void take_minions(JobSheet& sheet, Status& news) {
  for (const auto& [from, to] : kNameLists) {
    for (std::string& minion : std::exchange(news.*from, {}))
      (sheet.*to).insert((sheet.*to).end(), std::move(minion));
  }
  for (const Arrival& each : std::exchange(news.arrivals, {}))
    sheet.timeline.add(std::max<Duration>(each.time - news.job.started, 0), each.succeeded);
  sheet.dry += std::ssize(std::exchange(news.dry, {}));
  news.expected = std::vector<std::string>();
}

}  // namespace

void Timeline::add(Duration after, bool succeeded) {
  const auto add_bar = [this](const Bar& bar) {
    Bar& own = bars[bar.time / step];
    own = {bar.time / step * step, own.failed + bar.failed, 0, own.succeeded + bar.succeeded};
  };
  ++returns;
  last = std::max(last, after);
  if (const Duration needed = finest_unit(last); needed > step) {
    step = needed;
    for (const auto& entry : std::exchange(bars, {})) add_bar(entry.second);
  }
  add_bar({.time = after, .failed = succeeded ? 0 : 1, .succeeded = succeeded ? 1 : 0});
}

void JobSheet::catch_up(const Source& source) {
  const auto whole = [&](Status news) {
    for (const auto& list : kNameLists) (this->*list.second).clear();
    dry = 0;
    failed_on_master = false;
    timeline = {};
    results = Results(source, news);
    take_minions(*this, news);
    status = std::move(news);
    if (!status.jobs.empty()) drop_masters(*this, status);
  };
  const auto more = [&](Status news) {
    for (const std::string& minion : news.expected) missing.erase(minion);
    take_minions(*this, news);
    status.verdict = news.verdict;
  };
  partial =
      watch.catch_up({whole, more, [&](const ResultGroup& each) { results.add(source, each); }});
}

size_t JobSheet::bytes() const { return minions() * kBytesOfMinion + results.bytes(); }

bool JobSheet::is_dry() const {
  if (dry == 0) return false;
  return status.jobs.empty() ? dry == timeline.returns
                             : std::ranges::none_of(status.jobs, has_applied);
}

}  // namespace jobcache::cli::console
