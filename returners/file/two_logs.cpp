#include "two_logs.hpp"

namespace jobcache::file {
namespace {

bool is_busy(uint8_t space, jobcache_bytes job) {
  return space == JOBCACHE_SPACE_NOTES && plugin::view(job).starts_with(JOBCACHE_BUSY_NOTES);
}

// Calls `each(first, count, busy)` for every series of facts or erasures that belong in one log.
template <class Item, class Each>
void for_each_series(std::span<Item> items, const Each& each) {
  for (size_t first = 0, end = 0; first < items.size(); first = end) {
    const bool busy = is_busy(items[first].space, items[first].job);
    while (end < items.size() && is_busy(items[end].space, items[end].job) == busy) ++end;
    each(first, end - first, busy);
  }
}

}  // namespace

TwoLogs::TwoLogs(Call& call, const jobcache_settings& settings)
    : url_(settings.url),
      group_(settings.group != nullptr ? settings.group : ""),
      power_safe_(settings.power_safe != 0),
      main_(call, settings) {}

void TwoLogs::open_notes(Call& call, bool may_create) {
  const jobcache_settings settings{.struct_size = sizeof settings,
                                   .url = url_.c_str(),
                                   .group = group_.c_str(),
                                   .may_create = may_create ? 1 : 0,
                                   .power_safe = power_safe_ ? 1 : 0};
  notes_.emplace(call, settings, Thresholds{}, Part::kBusyNotes);
}

template <class Work>
bool TwoLogs::with_notes(Call& call, const Work& work) {
  try {
    if (!notes_) open_notes(call, false);
    work(*notes_);
    return true;
  } catch (const Failure& failure) {
    if (failure.status() != JOBCACHE_PLUGIN_ABSENT) throw;
    notes_.reset();
    return false;
  }
}

void TwoLogs::put(Call& call, std::span<const jobcache_fact> facts,
                  std::span<jobcache_receipt> receipts) {
  for_each_series(facts, [&](size_t first, size_t count, bool busy) {
    const auto put_into = [&](Store& log) {
      log.put(call, facts.subspan(first, count), receipts.subspan(first, count));
    };
    if (!busy) return put_into(main_);
    if (with_notes(call, put_into)) return;
    main_.raise_format(call, kFormat);
    open_notes(call, true);
    put_into(*notes_);
  });
}

void TwoLogs::erase(Call& call, std::span<jobcache_erasure> jobs) {
  for_each_series(jobs, [&](size_t first, size_t count, bool busy) {
    const std::span some = jobs.subspan(first, count);
    with_notes(call, [&](Store& notes) {
      // A loss of power must not take both a job and what the notes remember of it.
      busy ? notes.erase(call, some) : notes.sync(call);
    });
    if (!busy) main_.erase(call, some);
  });
}

void TwoLogs::read(Call& call, const jobcache_read_query& query) {
  if (query.space != JOBCACHE_SPACE_NOTES) return main_.read(call, query);
  std::vector<jobcache_bytes> busy;
  std::vector<jobcache_bytes> others;
  for (const jobcache_bytes job : std::span(query.jobs, query.job_count)) {
    (is_busy(query.space, job) ? busy : others).push_back(job);
  }
  const auto read_from = [&](Store& log, std::span<const jobcache_bytes> jobs) {
    jobcache_read_query part = query;
    part.jobs = jobs.data();
    part.job_count = jobs.size();
    log.read(call, part);
  };
  read_from(main_, others);  // Even none: notes that sum up jobs are untrue if that log has a gap.
  if (!busy.empty()) with_notes(call, [&](Store& notes) { read_from(notes, busy); });
}

void TwoLogs::scan(Call& call, const jobcache_scan_query& query) {
  if (query.space != JOBCACHE_SPACE_NOTES) return main_.scan(call, query);
  Store::Starts found = main_.starts(call, query);
  with_notes(call, [&](Store& notes) {
    std::ranges::move(notes.starts(call, query), std::back_inserter(found));
  });
  std::ranges::sort(found);
  if (query.newest_first != 0) std::ranges::reverse(found);
  found.resize(std::min(found.size(), query.limit));
  for (const auto& [started, job] : found) call.yield(job, started);
}

bool TwoLogs::tidy(Call& call) {
  bool more = main_.tidy(call);
  try {
    with_notes(call, [&](Store& notes) { more |= notes.tidy(call); });
  } catch (const DiskFull&) {
    if (!more) throw;  // Else the other log is about to make room.
  }
  return more;
}

void TwoLogs::describe(Call& call, jobcache_about& about) {
  main_.describe(call, about);
  jobcache_about of_notes{sizeof of_notes};
  with_notes(call, [&](Store& notes) { notes.describe(call, of_notes); });
  about.bytes += of_notes.bytes;
}

void TwoLogs::examine(Call& call, jobcache_examination examination) {
  main_.examine(call, examination);
  if (examination == JOBCACHE_EXAMINE_SETUP) return;
  with_notes(call, [&](Store& notes) { notes.examine(call, examination); });
}

}  // namespace jobcache::file
