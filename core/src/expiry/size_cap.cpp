#include "expiry/size_cap.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "slices/tree.hpp"

namespace jobcache {
namespace {

// The rest after a pass is about a hundred times as long as its reading took.
constexpr Duration kCapRestForEachFact = 300;
constexpr Duration kLongestCapRest = kHour;

// How many finished jobs are remembered, to be dropped in place of older, unfinished ones.
constexpr size_t kMostRemembered = 10'000;

// No backend packs a fact into an eighth of its size with the allowance.
constexpr int64_t kDensestPacking = 8;

// What is due by age takes no room for long, and a dry run has told of it already.
bool counts(const Round& round, const StoredJob& stored) {
  return round.retention.decide(stored).due >= round.now;
}

bool may_go(const Round& round, const StoredJob& stored) {
  return stored.understood && round.retention.finished(stored) <= round.now;
}

}  // namespace

bool SizeCap::advance(Round& round, bool is_expired) {
  const Options& options = round.core.options;
  if (options.max_size <= 0) return true;
  if (!pass_) {
    if (round.now <= rest_until_) return true;
    pass_ = pass_needed(round, is_expired);
    if (!pass_) return true;
  }
  if (!pass_->measured && !measure(round)) return false;
  if (pass_->newest_dropped && !drop(round)) return false;

  if (pass_->kept > options.max_size && !round.is_dry()) {
    log(options, LogLevel::kWarning,
        concat("the store holds ", size_text(pass_->kept), ", over max_size (",
               size_text(options.max_size), "), because unfinished jobs are never dropped; raise ",
               "max_size or shorten abandon_after"));
  }
  rest_until_ = round.now + std::min(pass_->facts * kCapRestForEachFact, kLongestCapRest);
  pass_.reset();
  return true;
}

// Without `oldest_kept` a pass may end a little over the cap, which the next one mends.
void SizeCap::save(ProgressWriter& out) const {
  out(rest_until_, pass_.has_value());
  if (!pass_) return;
  out(pass_->cursor, pass_->measured, pass_->facts, pass_->kept, pass_->newest_dropped);
}

void SizeCap::restore(ProgressReader& in) {
  bool in_pass = false;
  in(rest_until_, in_pass);
  if (!in_pass) return;
  Pass& pass = pass_.emplace(Pass{});
  in(pass.cursor, pass.measured, pass.facts, pass.kept, pass.newest_dropped);
}

std::optional<SizeCap::Pass> SizeCap::pass_needed(Round& round, bool is_expired) {
  const int64_t cap = round.core.options.max_size;
  int64_t bytes = 0;
  round.core.storage.with_store([&bytes](Store& store) { bytes = store.describe().bytes; });
  if (bytes > 0 && bytes < cap / kDensestPacking) return std::nullopt;

  Pass pass;
  SliceTree tree(round.core.storage, SliceSource::kStore);
  if (!tree.has_feed() || !tree.refresh(tree.top(), round.deadline())) return pass;
  const auto size_of = [](const Slice& slice) { return slice.digest.sums[Digest::kSize]; };
  if (size_of(tree.top()) <= cap) return std::nullopt;
  if (!is_expired || round.is_dry()) return pass;  // The digests count what is due by age too.

  // It begins early enough to remember as many finished jobs as it can.
  int64_t jobs = 1;
  for (const auto& entry : tree.top().digest.classes) jobs += entry.second.jobs;
  const int64_t room = cap - size_of(tree.top()) / jobs * int64_t{kMostRemembered};
  for (Slice* slice = &tree.top(); slice->level != Slice::kOfMinute && tree.open(*slice);) {
    auto part = slice->parts.rbegin();
    for (; part != slice->parts.rend() && pass.kept + size_of(*part) <= room; ++part) {
      pass.kept += size_of(*part);
      pass.cursor = {part->start, {}};
    }
    if (part == slice->parts.rend()) break;
    slice = &*part;
  }
  return pass;
}

bool SizeCap::measure(Round& round) {
  Pass& pass = *pass_;
  pass.measured = for_each_stored(round.walker, pass.cursor, true, [&](const StoredJob& stored) {
    pass.facts += stored.facts;
    if (!counts(round, stored)) return round.has_time();
    if (!may_go(round, stored)) {
      pass.kept += stored.size();
    } else if (!pass.newest_dropped) {
      pass.kept += stored.size();
      pass.oldest_kept.emplace_back(stored.place.position, stored.size());
      if (pass.oldest_kept.size() > kMostRemembered) pass.oldest_kept.pop_front();
    }
    while (pass.kept > round.core.options.max_size && !pass.oldest_kept.empty()) {
      pass.newest_dropped = pass.oldest_kept.back().first;
      pass.kept -= pass.oldest_kept.back().second;
      pass.oldest_kept.pop_back();
    }
    return round.has_time();
  });
  if (pass.measured) pass.cursor = Position::oldest();
  return pass.measured;
}

bool SizeCap::drop(Round& round) {
  Pass& pass = *pass_;
  const ExpiryReport before = round.report();
  const bool at_end =
      for_each_stored(round.walker, pass.cursor, false, [&](const StoredJob& stored) {
        if (stored.place.position > *pass.newest_dropped) return false;
        if (counts(round, stored) && may_go(round, stored)) round.erase_for_room(stored);
        return round.has_time();
      });
  round.flush();

  const ExpiryReport& after = round.report();
  if (after.size > before.size && !round.is_dry()) {
    const Options& options = round.core.options;
    log(options, LogLevel::kWarning,
        concat("the store is over max_size (", size_text(options.max_size), "): dropped the ",
               after.jobs - before.jobs, " oldest finished jobs and ", after.events - before.events,
               " events (", size_text(after.size - before.size),
               ") ahead of their time; raise max_size or keep less"));
  }
  return at_end || pass.cursor >= *pass.newest_dropped;
}

}  // namespace jobcache
