#include "fleet/condition.hpp"

#include <algorithm>

namespace jobcache {
namespace {

constexpr int64_t kRunsMissed = 3;
// A minion answers a ping or a probe at once, and Salt's client gives up on it within seconds.
constexpr Duration kProbePatience = kMinute;

void keep_earlier(std::optional<Since>& since, const Since& other) {
  if (!since || other.time < since->time) since = other;
}

bool may_stop_a_schedule(const Return& answer) {
  constexpr std::string_view kStopping[] = {"schedule.delete", "schedule.disable",
                                            "schedule.disable_job", "schedule.modify",
                                            "schedule.purge"};
  return std::ranges::find_first_of(answer.functions, kStopping) != answer.functions.end();
}

// Of the most frequent schedule that the minion still ran when it was last seen.
std::optional<Duration> usual_interval(const MinionRecord& record) {
  const auto stop = std::ranges::find_if(record.answers, may_stop_a_schedule);
  std::optional<Duration> usual;
  for (const auto& [name, times] : record.schedules) {
    if (times.size() < 3 || (stop != record.answers.end() && times.back() < stop->time)) continue;
    std::vector<Duration> gaps(times.size() - 1);
    for (size_t i = 0; i < gaps.size(); ++i) gaps[i] = times[i + 1] - times[i];
    std::ranges::sort(gaps);
    const Duration median = gaps[gaps.size() / 2];
    if (record.last_seen() - times.back() > kRunsMissed * median) continue;
    usual = std::min(usual.value_or(median), median);
  }
  return usual;
}

// From when on it is silent, unless it answers.
std::optional<Since> silence_of(const MinionRecord& record, const Options& options) {
  std::optional<Since> silence;
  const auto after = [&silence](Since since, Duration patience) {
    since.time += std::min(patience, INT64_MAX / 2);
    keep_earlier(silence, since);
  };
  if (!record.missed_jobs.empty()) after(record.missed_jobs.since(), options.abandon_after);
  const Duration least = std::min(kProbePatience, options.abandon_after);
  if (!record.missed_probes.empty()) after(record.missed_probes.since(), least);
  if (const auto interval = usual_interval(record)) {
    // The third run gets half an interval to come in.
    after({record.last_seen()}, std::max(kRunsMissed * *interval + *interval / 2, least));
  }
  return silence;
}

const Return* latest_highstate(const MinionRecord& record, bool good) {
  const auto found = std::ranges::find_if(record.answers, [good](const Return& answer) {
    return good ? is_good_highstate(answer) : answer.kind == RunKind::kHighstate;
  });
  return found == record.answers.end() ? nullptr : &*found;
}

// The highstate is the default one, and whichever the minion ran last.
Time lapse_of(const Streak& streak, const Return* highstate) {
  const bool in_highstate = std::ranges::any_of(streak.kept, [&](const Occurrence& each) {
    return each.scope == scope_of({}) || (highstate && each.scope == scope_of(*highstate));
  });
  return in_highstate ? INT64_MAX : streak.kept.back().time + kLapse;
}

void add_troubles(Minion& minion, const MinionRecord& record, Time now) {
  const Return* highstate = latest_highstate(record, false);
  const auto fails = [&](StateId state) {
    const auto found = record.troubles.find({Trouble::Kind::kFailing, state});
    return found != record.troubles.end() && now < lapse_of(found->second.streak, highstate);
  };
  for (const auto& [key, trouble] : record.troubles) {
    const Streak& streak = trouble.streak;
    if (now >= lapse_of(streak, highstate)) continue;
    // The dry failure of a state that really fails tells nothing more.
    if (key.kind == Trouble::Kind::kWouldFail && fails(key.state)) continue;
    if (key.kind == Trouble::Kind::kFlapping && streak.jobs() < kFewestFlaps) continue;
    if (key.kind == Trouble::Kind::kFailing) keep_earlier(minion.failing, streak.since());
    if (key.kind == Trouble::Kind::kWouldFail || key.kind == Trouble::Kind::kPending) {
      keep_earlier(minion.drifted, streak.since());
    }
    minion.troubles.push_back({key.kind, trouble.subject, key.state, trouble.id, trouble.function,
                               trouble.sls, trouble.words, trouble.by_requisite, streak.since(),
                               streak.kept.back().time, streak.kept.back().jid, streak.jobs()});
  }
  std::ranges::sort(minion.troubles, {}, [](const Trouble& each) {
    return std::tie(each.kind, each.by_requisite, each.since.time, each.id, each.state);
  });
}

}  // namespace

bool is_retired(const MinionRecord& record) {
  if (record.is_syndic && record.answers.empty()) return true;  // Its key makes it match targets.
  Time left = record.forgotten;
  Time came = record.last_seen();
  for (const auto& [master, note] : record.keys) {
    Time& time = note.held ? came : left;
    time = std::max(time, note.time);
  }
  return left > came;
}

int64_t Minion::count(Trouble::Kind kind) const {
  return std::ranges::count(troubles, kind, &Trouble::kind);
}

Minion minion_of(const std::string& name, const MinionRecord& record, const Options& options,
                 Time now) {
  Minion minion{.name = name,
                .missed = record.missed_jobs.jobs(),
                .usual_interval = usual_interval(record),
                .retired = is_retired(record)};
  if (!record.answers.empty()) minion.last_seen = record.last_seen();
  if (const Return* run = latest_highstate(record, false)) minion.highstate = *run;
  if (const Return* run = latest_highstate(record, true)) minion.good_highstate = *run;
  add_troubles(minion, record, now);
  if (!record.failed_highstates.empty()) {
    keep_earlier(minion.failing, record.failed_highstates.since());
  }
  if (auto silence = silence_of(record, options); silence && silence->time <= now) {
    minion.silent = std::move(silence);
  }
  minion.in_doubt = record.lost > (minion.highstate ? minion.highstate->time : record.last_seen());
  return minion;
}

Time next_change(const MinionRecord& record, const Options& options, Time now) {
  Time next = INT64_MAX;
  const auto consider = [&](Time time) { next = time > now ? std::min(next, time) : next; };
  if (const auto silence = silence_of(record, options)) consider(silence->time);
  const Return* highstate = latest_highstate(record, false);
  for (const auto& entry : record.troubles) consider(lapse_of(entry.second.streak, highstate));
  return next;
}

Condition::Condition(const Minion& minion)
    : failing(minion.failing), silent(minion.silent), retired(minion.retired) {
  for (const Trouble& trouble : minion.troubles) {
    if (trouble.kind == Trouble::Kind::kFailing) failing_states.push_back(trouble.state);
  }
  std::ranges::sort(failing_states);
}

}  // namespace jobcache
