#include "slices/tree.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/sorting.hpp"
#include "base/units.hpp"
#include "storage/records.hpp"

namespace jobcache {
namespace {

constexpr Duration kSpanOfLevel[] = {kMinute, kHour, kDay, 32 * kDay, INT64_MAX};
constexpr size_t kJobsLookedUpAtOnce = 2000;

// The part that holds this time, which is added if need be.
Slice& part_at(Slice& slice, Time time) {
  const auto level = static_cast<Slice::Level>(slice.level - 1);
  const Time start = time - time % kSpanOfLevel[level];
  const auto at = std::ranges::lower_bound(slice.parts, start, {}, &Slice::start);
  if (at != slice.parts.end() && at->start == start) return *at;
  return *slice.parts.insert(at, {.level = level, .start = start});
}

// Where these jobs now start, as far as they are there. The load tells at the least cost.
std::vector<Position> positions_now(SliceSource& source, Space space,
                                    std::span<const std::string> jobs) {
  std::vector<Position> found;
  std::vector<std::string> rest(jobs.begin(), jobs.end());
  for (const Kinds wanted : {kinds(Kind::kLoad), kAllKinds}) {
    if (rest.empty()) break;
    const std::vector<Fact> facts = source.read({space, rest, wanted}).facts;
    for (const Fact& fact : facts) found.push_back({fact.started, fact.job});
    std::erase_if(rest, [&](const std::string& job) {
      return std::ranges::binary_search(facts, job, {}, &Fact::job);
    });
  }
  sort_distinct(found);
  return found;
}

}  // namespace

Time Slice::end() const { return start + std::min(kSpanOfLevel[level], INT64_MAX - start); }

SliceTree::SliceTree(Storage& storage, SliceSource::View view, int64_t most_pages)
    : source_(storage, view) {
  try {
    open(top_);
    catch_up(most_pages);
  } catch (const Error& error) {
    if (view == SliceSource::kStore || error.code() != Error::kUnavailable) throw;
    top_ = {.is_open = true};  // The spool may still have an answer.
  }
}

void SliceTree::catch_up(int64_t most_pages) {
  if (!top_.has_parts && most_pages < INT64_MAX) return;
  bool is_followed = top_.has_parts && mark({.changes = source_.unshipped()});
  for (bool more = true; more && is_followed;) {
    FeedPage page = source_.feed(cursor_);
    is_followed = !page.too_old && most_pages-- > 0 && mark(page);
    more = page.more;
    // Even a page without news is worth noting: the feed may have passed over much to give it.
    top_.is_changed |= page.cursor != cursor_;
    cursor_ = std::move(page.cursor);
  }
  if (is_followed) return;
  cursor_ = source_.feed("").cursor;
  top_ = {.is_open = true};
  is_begun_anew_ = true;
}

// False if damage hides where one of the jobs starts.
bool SliceTree::mark(const FeedPage& page) {
  for (const Position& left : page.vacated) mark(left);
  for (const Space space : source_.spaces()) {
    std::vector<std::string> jobs = jobs_of(page.vacated);  // They may have moved.
    for (const FactId& change : page.changes) {
      if (change.space == space) jobs.push_back(change.job);
    }
    sort_distinct(jobs);
    for (size_t at = 0; at < jobs.size(); at += kJobsLookedUpAtOnce) {
      const int64_t gaps = source_.gaps();
      const auto some =
          std::span(jobs).subspan(at, std::min(kJobsLookedUpAtOnce, jobs.size() - at));
      const std::vector<Position> found = positions_now(source_, space, some);
      if (source_.gaps() != gaps) return false;
      for (const Position& job : found) mark(job);
    }
  }
  return true;
}

void SliceTree::mark(const Position& job) {
  for (Slice* slice = &top_;; slice = &part_at(*slice, job.started)) {
    slice->stale = slice->is_changed = true;
    slice->digest.large_jobs.erase(job.job);
    if (slice->level == Slice::kOfMinute || !open(*slice)) return;
  }
}

std::optional<Tally> SliceTree::tally_of(const Position& job) {
  Slice* slice = &top_;
  while (slice->level != Slice::kOfMinute) {
    if (!open(*slice)) return std::nullopt;
    const auto next = std::ranges::upper_bound(slice->parts, job.started, {}, &Slice::start);
    if (next == slice->parts.begin()) return std::nullopt;
    slice = &*std::prev(next);
  }
  const auto found = slice->digest.large_jobs.find(job.job);
  return found == slice->digest.large_jobs.end() ? std::nullopt : std::optional(found->second);
}

void SliceTree::list_parts(Slice& slice) {
  if (open(slice)) return;
  slice.has_parts = slice.is_changed = true;
  slice.checksum = 0;  // Its note must be stored again, even if it comes out as its parent expects.
  if (slice.level == Slice::kOfHour) return digest_minutes(slice, slice.start, slice.end());
  const int64_t gaps = source_.gaps();
  for (const Space space : source_.spaces()) {
    for (Time from = slice.start; from < slice.end();) {
      const Page next = source_.scan({.space = space, .after = {from, {}}, .limit = 1});
      if (next.jobs.empty() || next.jobs[0].started >= slice.end()) break;
      from = std::max(from + 1, part_at(slice, next.jobs[0].started).end());
    }
  }
  slice.has_gap = source_.gaps() != gaps;
}

// Makes the digests of a stretch of minutes anew.
void SliceTree::digest_minutes(Slice& hour, Time from, Time until) {
  const auto is_within = [&](const Slice& minute) {
    return minute.start >= from && minute.start < until;
  };
  std::erase_if(hour.parts, is_within);
  const int64_t gaps = source_.gaps();
  const JobRange range{source_.spaces(), true, {until, {}}, Position{from, {}}};
  const auto digest_at = [&](const Place& place) -> Digest& {
    Slice& minute = part_at(hour, place.position.started);
    minute.stale = false;
    return minute.digest;
  };
  JobWalker walker = source_.walker();
  walker.for_each_page(range, [&](std::vector<Place>& page) {
    std::vector<std::string> jids;
    for (const Place& place : page) {
      if (known && place.space == Space::kJobs) jids.push_back(place.position.job);
    }
    for (const auto& entry : jids.empty() ? std::map<std::string, Digest>() : known(jids)) {
      std::erase_if(page, [&](const Place& place) {
        if (place.space != Space::kJobs || place.position.job != entry.first) return false;
        digest_at(place).add(entry.second);
        return true;
      });
    }
    return walker.for_each_job(page, [&](const Place& place, std::span<const Fact> facts) {
      if (facts.empty()) return true;
      StoredJob stored = stored_job_of(place, facts);
      if (!stored.record.soft_kills.empty()) complete(source_.storage(), stored.record);
      digest_at(place).add(stored, facts);
      return true;
    });
  });
  hour.has_gap |= source_.gaps() != gaps;
}

bool SliceTree::refresh(Slice& slice, Time deadline) {
  if (!slice.stale) return true;
  list_parts(slice);
  bool is_done = true;
  if (slice.level == Slice::kOfHour) {
    std::vector<Slice>& minutes = slice.parts;
    while (std::ranges::any_of(minutes, &Slice::stale)) {
      const auto first = std::ranges::find(minutes, true, &Slice::stale);
      const auto past = std::ranges::find(first, minutes.end(), false, &Slice::stale);
      digest_minutes(slice, first->start, std::prev(past)->end());
    }
  } else {
    // The newest first, as they are asked for most. One is made fresh however late it is: a part
    // with a gap stays stale, and must not take every turn.
    bool has_advanced = false;
    for (auto part = slice.parts.rbegin(); part != slice.parts.rend() && is_done; ++part) {
      if (!part->stale) continue;
      is_done = (!has_advanced || steady_time() < deadline) && refresh(*part, deadline);
      has_advanced |= !part->stale;
    }
  }
  slice.digest = {};
  for (const Slice& part : slice.parts) slice.digest.add(part.digest);
  slice.stale = slice.has_gap || std::ranges::any_of(slice.parts, &Slice::stale);
  slice.is_changed = true;
  return is_done;
}

}  // namespace jobcache
