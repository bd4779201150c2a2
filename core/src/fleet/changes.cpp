#include "fleet/changes.hpp"

#include <algorithm>
#include <iterator>

#include "base/items.hpp"
#include "base/packer.hpp"
#include "base/registered.hpp"
#include "fleet/notes.hpp"

namespace jobcache {
namespace {

constexpr size_t kNewestMoments = 16;  // Of older ones, only those next to a change are kept.
constexpr size_t kMostMoments = 48;
constexpr size_t kChangesHandedAtOnce = 500;

const ChangeListener* listener_if_any(Core& core) {
  for (const ChangeListener& listener : Registered<ChangeListener>::all()) {
    if (listener.listens(core)) return &listener;
  }
  return nullptr;
}

// Whether a run that changed nothing shows by itself that its minion fails, or that it does not.
bool confirms(const Return& run, bool fails) {
  const bool is_highstate = run.kind == RunKind::kHighstate;
  return run.succeeded ? is_highstate && !fails : is_highstate || run.states.failed > 0;
}

// `told` is an array: the waiting descriptions, the count of changes, and then the moments.
std::vector<std::string> waiting_in(const MinionRecord& record) {
  return Items(Value::trusted(record.told)).next().texts();
}

void drop_waiting(MinionRecord& record, std::span<const std::string> taken) {
  if (record.told.empty()) return;
  std::vector<std::string> waiting = waiting_in(record);
  std::erase_if(waiting, [&](const auto& each) { return std::ranges::count(taken, each) > 0; });
  const Value told = Value::trusted(record.told);
  Items rest(told);
  rest.next();
  Packer out;
  out.array(told.size()).texts(waiting);
  while (rest.has_more()) out.value(rest.next());
  record.told = out.take();
}

}  // namespace

bool ChangeWatch::Moment::is_like(const Moment& other) const {
  const auto state = [](const auto& entry) { return entry.first; };
  return highstate_failed == other.highstate_failed &&
         std::ranges::equal(states, other.states, {}, state, state);
}

MinionRecord ChangeWatch::Moment::as_record() const {
  MinionRecord record;
  if (highstate_failed) record.failed_highstates.kept = {{time}};
  for (const auto& [state, scope] : states) {
    record.troubles[{Trouble::Kind::kFailing, state}].streak.kept = {{time, "", scope}};
  }
  return record;
}

ChangeWatch::ChangeWatch(const Core& core, const ChangeListener* listener, const std::string& name,
                         MinionRecord& record)
    : core_(core), listener_(listener), name_(name), record_(record) {
  if (listener == nullptr) return;
  condition_ = Condition(minion_in(record, record.noted));
  Items told(Value::trusted(record.told));
  waiting_ = told.next().texts();
  changes_ = told.integer();
  while (told.has_more()) {
    Moment moment = moments_.empty() ? Moment() : moments_.back();
    moment.time += told.integer();
    if (Items fields(told.next()); fields.has_more()) {
      moment = {moment.time, fields.flag()};
      while (fields.has_more()) {
        const StateId state = fields.next().unsigned_integer().value_or(0);
        moment.states[state] = fields.next().unsigned_integer().value_or(0);
      }
    }
    moments_.push_back(std::move(moment));
  }
  if (moments_.empty()) moments_.push_back({std::min(record.last_seen(), core.now())});
  const Time time = moments_.back().time;
  (moments_.back() = moment_of(record, record.noted)).time = time;
}

std::vector<std::string> ChangeWatch::finish() {
  record_.told.clear();
  if (listener_ == nullptr) return {};
  thin_moments();
  Packer out;
  out.array(2 + 2 * moments_.size()).texts(waiting_).integer(changes_);
  const Moment none;
  const Moment* before = &none;
  for (const Moment& moment : moments_) {
    out.integer(moment.time - before->time);
    if (moment.is_like(*std::exchange(before, &moment))) {
      out.nil();
      continue;
    }
    out.array(1 + 2 * moment.states.size()).integer(moment.highstate_failed ? 1 : 0);
    for (const auto& [state, scope] : moment.states) {
      out.unsigned_integer(state).unsigned_integer(scope);
    }
  }
  record_.told = out.take();
  return std::move(waiting_);
}

void ChangeWatch::thin_moments() {
  for (size_t i = 1; i + kNewestMoments < moments_.size();) {
    if (moments_[i].is_like(moments_[i - 1]) && moments_[i].is_like(moments_[i + 1])) {
      moments_.erase(moments_.begin() + static_cast<ptrdiff_t>(i));
    } else {
      ++i;
    }
  }
  if (moments_.size() > kMostMoments) {
    moments_.erase(moments_.begin(), moments_.end() - kMostMoments);
  }
}

Minion ChangeWatch::minion_in(const MinionRecord& record, Time time) const {
  return minion_of(name_, record, core_.options, time);
}

ChangeWatch::Moment ChangeWatch::moment_of(const MinionRecord& record, Time time) const {
  Moment moment{time, !record.failed_highstates.empty()};
  for (const StateId state : Condition(minion_in(record, time)).failing_states) {
    moment.states[state] =
        record.troubles.at({Trouble::Kind::kFailing, state}).streak.kept.back().scope;
  }
  return moment;
}

void ChangeWatch::tell(const Condition& before, Minion after, const Occasion& occasion) {
  if (occasion.kind == Occasion::Kind::kHistory) return;
  const MinionChange change{before, std::move(after), occasion, ++changes_};
  std::ranges::move(listener_->describe(change, core_.now()), std::back_inserter(waiting_));
}

// What has begun or ceased to fail did so at `time`, and so in every later moment too. False if
// nothing has.
bool ChangeWatch::note_moment(Time time) {
  const Moment before = moments_.back();
  const Moment after = moment_of(record_, record_.noted);
  if (after.is_like(before)) return false;
  if (time > core_.now() + kClockSkew) time = core_.now();
  time = std::max(time, moments_.front().time);
  auto moment = std::ranges::upper_bound(moments_, time, {}, &Moment::time);
  moment = moments_.insert(moment, Moment(moment[-1]));
  for (moment->time = time; moment != moments_.end(); ++moment) {
    if (before.highstate_failed != after.highstate_failed) {
      moment->highstate_failed = after.highstate_failed;
    }
    for (const auto& [state, scope] : before.states) {
      if (!after.states.contains(state)) moment->states.erase(state);
    }
    for (const auto& entry : after.states) {
      if (!before.states.contains(entry.first)) moment->states.insert(entry);
    }
  }
  return true;
}

void ChangeWatch::look(const Occasion& occasion) {
  if (listener_ == nullptr) return;
  Minion after = minion_in(record_, record_.noted);
  const Condition before = std::exchange(condition_, Condition(after));
  if (before == condition_) return;
  note_moment(occasion.time);
  tell(before, std::move(after), occasion);
}

void ChangeWatch::look_after_run(const Occasion& occasion, const Return& run, const Fold& fold) {
  if (listener_ == nullptr) return;
  const bool changed = note_moment(run.time);
  look(occasion);
  if (changed || run.time > core_.now() + kClockSkew) return;
  if (run.time < moments_.back().time) return place_late_run(occasion, run, fold);
  if (run.time > moments_.back().time && confirms(run, condition_.failing)) {
    moments_.emplace_back(Moment(moments_.back())).time = run.time;
  }
}

// A run that comes after newer ones may show a spell that is already over, such as a failure
// between two good runs. Both its ends are told, and the last word is always the present condition.
void ChangeWatch::place_late_run(const Occasion& occasion, const Return& run, const Fold& fold) {
  const auto place = std::ranges::lower_bound(moments_, occasion.time, {}, &Moment::time);
  if (place == moments_.begin() || place->time == occasion.time) return;
  const Moment before = place[-1];
  const Moment next = *place;
  MinionRecord record = before.as_record();
  fold(record);
  const Moment then = moment_of(record, occasion.time);
  if (then.is_like(before) && !confirms(run, then.fails())) return;
  moments_.insert(place, then);

  const bool has_own_state = std::ranges::any_of(then.states, [&](const auto& entry) {
    return !before.states.contains(entry.first) && !next.states.contains(entry.first);
  });
  if (occasion.kind == Occasion::Kind::kHistory) return;
  if (!has_own_state && (then.fails() == before.fails() || then.fails() == next.fails())) return;

  const Minion present = minion_in(record_, record_.noted);
  Condition told = Condition(minion_in(before.as_record(), before.time));
  const auto tell_of = [&](const Minion& source, Time time, std::string jid) {
    Minion after = present;
    std::tie(after.failing, after.troubles) = std::tie(source.failing, source.troubles);
    if (jid.empty()) {
      const auto answer = std::ranges::find(record_.answers, time, &Return::time);
      if (answer != record_.answers.end()) jid = answer->jid;
    }
    std::tie(told.silent, told.retired) = std::tie(condition_.silent, condition_.retired);
    const Condition earlier = std::exchange(told, Condition(after));
    tell(earlier, std::move(after), {Occasion::Kind::kLateAnswer, time, std::move(jid)});
  };
  tell_of(minion_in(record, then.time), then.time, occasion.jid);
  const bool lasts = std::all_of(std::ranges::upper_bound(moments_, then.time, {}, &Moment::time),
                                 moments_.end(), [&](auto& each) { return each.is_like(next); });
  if (!lasts) tell_of(minion_in(next.as_record(), next.time), next.time, "");
  tell_of(present, lasts ? next.time : moments_.back().time, "");
}

bool edit_and_tell(Core& core, std::span<const std::string> minions, const WatchedEdit& edit) {
  if (minions.empty()) return false;
  const ChangeListener* listener = listener_if_any(core);
  std::map<std::string, std::vector<std::string>> waiting;
  const bool met_damage =
      edit_records(core, minions, [&](const std::string& name, MinionRecord& record, bool is_new) {
        ChangeWatch watch(core, listener, name, record);
        edit(name, record, is_new, watch);
        if ((waiting[name] = watch.finish()).empty()) waiting.erase(name);
      });
  for (auto next = waiting.begin(); next != waiting.end();) {
    std::vector<std::string> names;
    std::vector<std::string> changes;
    for (; next != waiting.end() && changes.size() < kChangesHandedAtOnce; ++next) {
      names.push_back(next->first);
      std::ranges::copy(next->second, std::back_inserter(changes));
    }
    listener->take(core, changes);
    edit_records(core, names, [&](const std::string& name, MinionRecord& record, bool) {
      drop_waiting(record, waiting.at(name));
    });
  }
  return met_damage;
}

bool has_listener(Core& core) { return listener_if_any(core) != nullptr; }

bool has_waiting_changes(const MinionRecord& record) { return !waiting_in(record).empty(); }

}  // namespace jobcache
