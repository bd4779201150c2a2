#include "fleet/current.hpp"

#include <algorithm>
#include <iterator>

#include "base/sorting.hpp"
#include "base/text.hpp"
#include "fleet/news.hpp"

namespace jobcache {

CurrentRecords::CurrentRecords(Core& core, std::vector<std::string> globs)
    : core_(core), globs_(std::move(globs)) {
  sort_distinct(globs_);
  const bool are_names = std::ranges::all_of(globs_, [](const std::string& glob) {
    return glob.find_first_of("*?[") == std::string::npos && glob.size() <= JOBCACHE_MAX_NAME;
  });
  if (are_names) names_ = globs_;
}

bool CurrentRecords::is_wanted(const std::string& minion) const {
  return globs_.empty() || std::ranges::binary_search(globs_, minion) ||
         (names_.empty() && any_glob_matches(globs_, minion));
}

void CurrentRecords::load(bool merges) {
  Facts read = read_records(core_.storage, names_);
  if (read.partial) throw store_is_down();
  lost_records_ =
      !read.damaged.empty() || std::ranges::count(read.losses, Space::kNotes, &Loss::space) > 0;
  if (!merges) records_.clear();
  for (Fact& fact : read.facts) {
    if (!is_wanted(fact.key)) continue;
    const auto [own, is_new] = records_.try_emplace(std::string(fact.key), std::move(fact));
    if (is_new) continue;
    MinionRecord record = record_of(fact);
    merge(record, record_of(own->second), core_.now());
    own->second = record_fact(fact.key, record, 0, 0);
  }
}

void CurrentRecords::fold(const Step& step, Update& update) {
  News news(core_, step, [this](const std::string& minion) { return is_wanted(minion); });
  for (std::string& minion : news.minions()) {
    MinionRecord own = record(minion).value_or(MinionRecord());
    news.fold(minion, own);
    records_[minion] = record_fact(minion, own, 0, 0);
    if (!update.reloaded) update.minions.push_back(std::move(minion));
  }
  partial_ = partial_ || news.partial();
  for (const auto& [jid, time] : news.damaged()) damaged_until_ = std::max(damaged_until_, time);
}

void CurrentRecords::catch_up(Update& update) {
  const FollowerNote stored = read_follower_note(core_.storage);
  // The follower is probably ahead of a reader that has lost its place.
  if (!note_ || note_->edits != stored.edits || note_->parked.size() != stored.parked.size() ||
      core_.storage.feed(note_->bookmark.cursor, 1).too_old) {
    load(false);
    note_ = stored;
    update.reloaded = true;
    unshipped_.clear();
    damaged_until_ = INT64_MIN;
    // Records that were being moved as they were read are parked by now; see retired.cpp.
    FollowerNote later = read_follower_note(core_.storage);
    later.parked.insert(later.parked.end(), stored.parked.begin(), stored.parked.end());
    for (auto& [minion, parked] : parked_records(later, core_.now())) {
      if (!is_wanted(minion)) continue;
      merge(parked, record(minion).value_or(MinionRecord()), core_.now());
      records_[minion] = record_fact(minion, parked, 0, 0);
    }
    for (const auto& entry : stored.damaged) {
      fold(step_of_jobs(core_.storage, {&entry.first, 1}), update);
    }
  }
  bool overtaken = false;
  for (bool more = true; more && !partial_;) {
    Bookmark next = note_->bookmark;
    const Step step = next_step(core_.storage, next);
    fold(step, update);
    if (!partial_) note_->bookmark = std::move(next);
    more = step.more;
    overtaken = overtaken || step.overtaken;
  }
  if (!partial_) note_->masters = stored.masters;
  // A job that expired meanwhile was first folded into the stored records.
  if (overtaken &&
      (!update.reloaded || read_follower_note(core_.storage).version != stored.version)) {
    load(true);
    update.reloaded = true;
  }
}

CurrentRecords::Update CurrentRecords::update() {
  Update update;
  partial_ = false;
  std::vector<FactId> waiting = core_.storage.unshipped(Space::kJobs);
  sort_distinct(waiting);
  try {
    catch_up(update);
  } catch (const Error& error) {
    // What was folded meanwhile cannot be told, so the next update reads all again.
    if (error.code() != Error::kUnavailable) note_.reset();
    if (error.code() != Error::kUnavailable || (!note_ && waiting.empty())) throw;
    partial_ = true;
  }
  std::vector<FactId> fresh;
  std::ranges::set_difference(waiting, unshipped_, std::back_inserter(fresh));
  if (!fresh.empty()) fold(step_of_changes(core_.storage, std::move(fresh)), update);
  unshipped_ = std::move(waiting);
  return update;
}

std::vector<std::string> CurrentRecords::minions() const {
  std::vector<std::string> names;
  names.reserve(records_.size());
  for (const auto& entry : records_) names.push_back(entry.first);
  return names;
}

Time CurrentRecords::heard_until(const MinionRecord& record, Time now) const {
  if (!note_) return now;
  return std::max(hearing_of(record, note_->masters, core_.options, now).until,
                  std::min(record.noted, now));
}

std::optional<MinionRecord> CurrentRecords::record(const std::string& minion,
                                                   RecordParts parts) const {
  const auto found = records_.find(minion);
  return found == records_.end() ? std::nullopt : std::optional(record_of(found->second, parts));
}

}  // namespace jobcache
