#include "fleet/follower.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "fleet/changes.hpp"
#include "fleet/news.hpp"
#include "fleet/notes.hpp"

namespace jobcache {
namespace {

constexpr Duration kPauseBetweenScans = 50 * kSecond;  // So that each round of upkeep has one.
// A check for silence reads every record.
constexpr Duration kLeastBetweenChecks = 5 * kSecond;
constexpr Duration kMostBetweenChecks = kHour;
constexpr size_t kMostDamagedJobs = 16;

class Follower {
 public:
  explicit Follower(Core& core) : core_(core), note_(read_follower_note(core.storage)) {
    if (note_.version > 0) return;
    // This write also gives a store of an earlier format its feed.
    note_ = edit_follower_note(core, [](FollowerNote&) {});
  }

  bool has_store() const { return note_.version > 0; }
  bool follows_feed() const { return !note_.bookmark.cursor.empty() && !note_.bookmark.scanned_to; }

  bool rests() const {
    return note_.bookmark.cursor.empty() && !note_.bookmark.scanned_to &&
           std::abs(core_.now() - note_.caught_up) < kPauseBetweenScans &&
           core_.storage.feed({}).cursor.empty();
  }

  // False if more waits.
  bool take_step() {
    // A minion is not silent while its answer may wait in this master's spool.
    const Time as_of = core_.storage.shipped_until(core_.now());
    note_masters(as_of);
    if (!note_.parked.empty()) take_in_parked();
    const Bookmark from = note_.bookmark;
    const int64_t edits = note_.edits;
    Bookmark to = from;
    const Step step = next_step(core_.storage, to);
    // An import says when it came before it writes, and so perhaps since the note was read.
    if (!step.empty()) note_ = read_follower_note(core_.storage);
    fold(step, step.more ? 0 : as_of);
    const bool checks =
        !step.more && (note_.next_check <= as_of || note_.next_check > as_of + kMostBetweenChecks);
    if (checks) check_all(as_of);
    // A cursor that has only passed over tidying's copies is stored too, but not at each step.
    const bool is_idle =
        step.empty() && !step.begins_scan && !checks && to.scanned_to == from.scanned_to &&
        (to.cursor == from.cursor || std::abs(as_of - note_.caught_up) < kPauseBetweenScans);
    if (is_idle) {
      note_.bookmark = to;
      return !step.more;
    }
    const Time checked = note_.next_check;
    store([&](FollowerNote& note) {
      if (note.edits == edits) note.bookmark = to;  // Else a new scan may have been ordered.
      if (!step.more) note.caught_up = as_of;
      if (checks && note.next_check == checked) note.next_check = INT64_MAX;
    });
    return !step.more;
  }

  // Time passes for these minions up to `as_of`.
  void fold(const Step& step, Time as_of) {
    News news(core_, step);
    if (news.partial()) throw store_is_down();
    std::map<std::string_view, Time> imported;
    for (const Fact& fact : step.facts) {
      if (is_import_mark(fact)) imported[fact.job] = -fact.rank;
    }
    change_records(
        news.minions(), as_of, [&](auto& minion, auto& record, bool is_new, auto& watch) {
          news.fold(minion, record, [&](Time time, const std::string& jid, const Return* answer) {
            const auto mark = imported.find(jid);
            const bool is_history =
                time <= note_.history_until || (mark != imported.end() && time <= mark->second);
            const Occasion occasion{kind_of_news(record, is_new, time, is_history), time, jid};
            if (answer == nullptr || !really_ran(*answer)) return watch.look(occasion);
            watch.look_after_run(occasion, *answer,
                                 [&](MinionRecord& other) { news.fold_again(*answer, other); });
          });
          if (news.partial()) throw store_is_down();
        });
    damaged_.insert(news.damaged().begin(), news.damaged().end());
  }

  // Adds what the folding has learnt.
  void store(const std::function<void(FollowerNote&)>& change) {
    note_ = edit_follower_note(core_, [&](FollowerNote& note) {
      change(note);
      note.next_check = std::min(note.next_check, next_check_);
      for (const auto& [name, time] : awaited_) {
        const auto master = note.masters.find(name);
        if (master == note.masters.end()) continue;
        Time& awaited = master->second.awaited;
        if (awaited == 0 || time < awaited) awaited = time;
      }
      for (const std::string& jid : mended_) note.damaged.erase(jid);
      for (const auto& entry : damaged_) {
        if (note.damaged.size() < kMostDamagedJobs) note.damaged.insert(entry);
      }
      if (lost_record_) {
        note.bookmark = {};
        ++note.edits;
      }
    });
    next_check_ = INT64_MAX;
    awaited_.clear();
    damaged_.clear();
    mended_.clear();
    lost_record_ = false;
  }

 private:
  void note_masters(Time shipped_until) {
    const auto note_in = [&](Masters& masters) {
      return note_progress(masters, core_.options, shipped_until, core_.now());
    };
    masters_ = note_.masters;
    note_in(masters_);
    if (masters_ == note_.masters) return;
    // Not through store(): this follower's place in the feed may be ahead of the stored one.
    const FollowerNote stored = edit_follower_note(core_, [&](FollowerNote& note) {
      if (note_in(note.masters)) note.next_check = 0;
    });
    masters_ = note_.masters = stored.masters;
    note_.next_check = stored.next_check;
  }

  // History also brings a silence that began before it came, and that is not told either.
  Occasion::Kind kind_of_news(MinionRecord& record, bool is_new, Time time, bool is_history) const {
    if (is_new && time < note_.records_lost) record.lost = note_.records_lost;
    if (is_history && time >= record.last_seen()) {
      record.noted = std::max(record.noted, note_.history_noted);
    }
    return is_history || record.lost > time ? Occasion::Kind::kHistory : Occasion::Kind::kAnswer;
  }

  void take_in_parked() {
    const Time newest = std::ranges::max_element(note_.parked, {}, &Fact::time)->time;
    if (newest > core_.now() && newest <= core_.now() + kWaitOfParked + kClockSkew) return;
    News news(core_, {});
    const std::map<std::string, MinionRecord> parked = parked_records(note_, core_.now());
    std::vector<std::string> minions;
    for (const auto& entry : parked) minions.push_back(entry.first);
    change_records(minions, 0, [&](auto& minion, auto& record, bool is_new, auto& watch) {
      news.merge_into(record, parked.at(minion));
      const Time time = record.last_seen();
      watch.look({kind_of_news(record, is_new, time, time <= note_.history_until), time});
    });
    Erasure group{Space::kNotes, note_.parked.front().job, newest};
    store([](FollowerNote& note) { ++note.edits; });
    core_.storage.with_store([&group](Store& store) { store.erase({&group, 1}); });
    note_.parked.clear();
  }

  void check_all(Time as_of) {
    std::vector<std::string> due;
    for (const Fact& fact : read_records(core_.storage).facts) {
      const MinionRecord record = record_of(fact, RecordParts::kCondition);
      if (is_due(record, as_of) || has_waiting_changes(record)) due.push_back(fact.key);
    }
    change_records(due, as_of, [](auto&&...) {});
    expect_change(as_of + kMostBetweenChecks, as_of);
    for (const auto& entry : note_.damaged) {
      const Step step = step_of_jobs(core_.storage, {&entry.first, 1});
      fold(step, as_of);
      if (!damaged_.contains(entry.first)) mended_.push_back(entry.first);
    }
  }

  void expect_change(Time time, Time as_of) {
    const Duration pause = std::min(kLeastBetweenChecks, core_.options.abandon_after);
    next_check_ = std::min(next_check_, std::max(time, as_of + pause));
  }

  // Whether the minion's condition has changed by itself. If not, notes when to look again.
  bool is_due(const MinionRecord& record, Time as_of) {
    const Time due = next_change(record, core_.options, record.noted);
    if (due > as_of) {
      expect_change(due, as_of);
      return false;
    }
    const Hearing hearing = hearing_of(record, masters_, core_.options, as_of);
    if (due <= hearing.until) return true;
    Time& awaited = awaited_.try_emplace(hearing.slowest, due).first->second;
    awaited = std::min(awaited, due);
    expect_change(hearing.given_up, as_of);
    return false;
  }

  void change_records(const std::vector<std::string>& minions, Time as_of,
                      const WatchedEdit& edit) {
    const auto change = [&](const std::string& name, MinionRecord& record, bool is_new,
                            ChangeWatch& watch) {
      edit(name, record, is_new, watch);
      while (is_due(record, as_of)) {
        const Hearing hearing = hearing_of(record, masters_, core_.options, as_of);
        const Time due = next_change(record, core_.options, record.noted);
        record.noted = hearing.until;
        const auto silent = minion_of(name, record, core_.options, record.noted).silent;
        watch.look({Occasion::Kind::kNoAnswer, due, silent ? silent->jid : "", hearing.unheard});
      }
    };
    lost_record_ |= edit_and_tell(core_, minions, change);
  }

  Core& core_;
  FollowerNote note_;
  Masters masters_;  // As they were before the step was read.
  // Learnt since the note was last stored.
  Time next_check_ = INT64_MAX;
  std::map<std::string, Time> awaited_;  // By master; see MasterProgress.
  std::map<std::string, Time> damaged_;
  std::vector<std::string> mended_;
  bool lost_record_ = false;
};

}  // namespace

bool follow(Core& core, Duration budget, bool may_rest) {
  const Time began = steady_time();
  Follower follower(core);
  if (!follower.has_store() || (may_rest && follower.rests())) return true;
  while (!follower.take_step()) {
    if (steady_time() - began >= budget) return false;
  }
  return true;
}

void follow_to_the_end(Core& core) {
  Follower follower(core);
  for (bool done = !follower.has_store(); !done;) done = follower.take_step();
}

bool follow(Cache& cache, Duration budget) { return follow(cache.core(), budget); }

void fold_jobs(Core& core, std::span<const std::string> jids) {
  Follower follower(core);
  while (follower.follows_feed()) {
    if (follower.take_step() && follower.follows_feed()) return;
  }
  follower.fold(step_of_jobs(core.storage, jids), 0);
  follower.store([](FollowerNote&) {});
}

Duration follower_lag(Cache& cache) {
  constexpr size_t kChangesLookedAt = 100;
  Storage& storage = cache.core().storage;
  const Time now = cache.core().now();
  const FollowerNote note = read_follower_note(storage);
  FeedPage page = storage.feed(note.bookmark.cursor, kChangesLookedAt);
  Time oldest = now;
  if (page.too_old || note.bookmark.scanned_to) {
    for (const Position& job : storage.scan({.limit = 1}).jobs) oldest = job.started;
  } else {
    const Step step = step_of_changes(storage, std::move(page.changes));
    for (const Fact& fact : step.facts) {
      if (std::ranges::binary_search(step.changes, id_of(fact)))
        oldest = std::min(oldest, fact.time);
    }
  }
  return std::max<Duration>(now - std::max({oldest, note.caught_up, note.history_noted}), 0);
}

}  // namespace jobcache
