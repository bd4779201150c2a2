// A record as msgpack arrays. Fields may be added at the end of any array.
#include <algorithm>

#include "base/items.hpp"
#include "base/packer.hpp"
#include "fleet/record.hpp"

namespace jobcache {
namespace {

// An import may give anything, and times are added to.
Time bounded(Time time) { return std::clamp<Time>(time, 0, INT64_MAX / 8); }

class Fields : public Items {
 public:
  using Items::Items;

  Time time() { return bounded(integer()); }
  uint64_t hash() { return next().unsigned_integer().value_or(0); }
  template <class Enum>
  Enum number(Enum greatest) {
    return static_cast<Enum>(std::clamp<int64_t>(integer(), 0, static_cast<int64_t>(greatest)));
  }
};

void pack_streak(Packer& out, const Streak& streak) {
  if (streak.empty()) {
    out.array(0);
    return;
  }
  out.array(3 + 3 * streak.kept.size());
  out.integer(streak.gap_end).integer(streak.in_gap).integer(streak.exact ? 0 : 1);
  for (const Occurrence& each : streak.kept) {
    out.integer(each.time).text(each.jid).unsigned_integer(each.scope);
  }
}

Streak streak_in(Value array) {
  Fields in(array);
  Streak streak{.gap_end = in.time(), .in_gap = in.time(), .exact = in.integer() == 0};
  while (in.has_more()) streak.kept.push_back({in.time(), in.text(), in.hash()});
  return streak;
}

// Each but the first as its distance from the one before.
void pack_times(Packer& out, const std::vector<Time>& times) {
  out.array(times.size());
  Time before = 0;
  for (const Time time : times) out.integer(time - std::exchange(before, time));
}

std::vector<Time> times_in(Value array) {
  std::vector<Time> times;
  times.reserve(array.size());
  Time time = 0;
  for (Fields in(array); in.has_more();) {
    times.push_back(time = bounded(time + in.time()));
  }
  return times;
}

void pack_answer(Packer& out, const Return& answer) {
  const StateCounts& states = answer.states;
  out.array(16).integer(answer.time).text(answer.jid).texts(answer.functions).text(answer.master);
  out.integer(answer.succeeded ? 1 : 0).integer(answer.retcode).integer(answer.size);
  out.integer(states.ok).integer(states.changed).integer(states.failed).integer(states.pending);
  out.integer(static_cast<int>(answer.withheld)).integer(static_cast<int>(answer.kind));
  out.unsigned_integer(answer.scope.environment).integer(answer.scope.narrowed ? 1 : 0);
  out.integer(answer.states_hash);
}

void unpack_answer(Fields in, Return& answer) {
  answer.time = in.time();
  answer.jid = in.text();
  answer.functions = in.next().texts();
  answer.master = in.text();
  answer.succeeded = in.integer() != 0;
  answer.retcode = in.integer();
  answer.size = in.integer();
  answer.states = {in.time(), in.time(), in.time(), in.time()};
  answer.withheld = in.number(Withheld::kByRule);
  answer.kind = in.number(RunKind::kRefused);
  answer.scope.environment = in.hash();
  answer.scope.narrowed = in.integer() != 0;
  answer.scope.top_file = answer.kind == RunKind::kHighstate;
  answer.states_hash = static_cast<uint32_t>(in.integer());
}

const Return* first_highstate(const std::vector<Return>& answers) {
  const auto found = std::ranges::find(answers, RunKind::kHighstate, &Return::kind);
  return found == answers.end() ? nullptr : &*found;
}

bool differ_only_in_job(const Return& one, const Return& other) {
  const auto rest = [](const Return& run) {
    const StateCounts& states = run.states;
    return std::tie(run.functions, run.master, run.succeeded, run.retcode, run.size, states.ok,
                    states.changed, states.failed, states.pending, run.withheld, run.scope,
                    run.states_hash);
  };
  return rest(one) == rest(other);
}

// One that is like the one before is only its distance from that, and the end of its jid.
void pack_highstates(Packer& out, const MinionRecord& record) {
  out.array(record.evidence.highstates.size());
  const Return* before = first_highstate(record.answers);
  for (const Return& run : record.evidence.highstates) {
    if (before != nullptr && before->time >= run.time && differ_only_in_job(*before, run)) {
      const auto shared = std::ranges::mismatch(run.jid, before->jid).in1 - run.jid.begin();
      out.array(3).integer(before->time - run.time).integer(shared).text(run.jid.substr(shared));
    } else {
      pack_answer(out, run);
    }
    before = &run;
  }
}

void unpack_highstates(Value array, MinionRecord& record) {
  const Return* first = first_highstate(record.answers);
  Return run = first != nullptr ? *first : Return();
  for (const Value each : array.items()) {
    Fields in(each);
    if (each.size() == 3) {
      run.time = std::max<Time>(run.time - in.time(), 0);
      run.jid.resize(std::min<size_t>(in.time(), run.jid.size()));
      run.jid += in.text();
    } else {
      unpack_answer(in, run);
    }
    record.evidence.highstates.push_back(run);
  }
}

void pack_troubles(Packer& out, const Troubles& troubles) {
  out.array(troubles.size());
  for (const auto& [key, trouble] : troubles) {
    out.array(12).integer(static_cast<int>(key.kind)).unsigned_integer(key.state);
    pack_streak(out, trouble.streak);
    out.integer(trouble.ended);
    out.integer(static_cast<int>(trouble.subject)).integer(trouble.by_requisite ? 1 : 0);
    out.text(trouble.id).text(trouble.function).text(trouble.sls);
    out.texts(trouble.words.names).text(trouble.words.comment).text(trouble.words.error_output);
  }
}

Troubles troubles_in(Value array) {
  Troubles troubles;
  for (const Value each : array.items()) {
    Fields in(each);
    const TroubleKey key{in.number(Trouble::Kind::kFlapping), state_in(in.hash())};
    TroubleRecord trouble{streak_in(in.next()),
                          in.time(),
                          in.number(Trouble::Subject::kWithheld),
                          in.flag(),
                          in.text(),
                          in.text(),
                          in.text(),
                          {in.next().texts(), in.text(), in.text()}};
    if (!trouble.streak.empty()) troubles.emplace(key, std::move(trouble));
  }
  return troubles;
}

void pack_evidence(Packer& out, const MinionRecord& record) {
  const Evidence& evidence = record.evidence;
  out.array(6).array(evidence.proofs.size());
  for (const Proof& proof : evidence.proofs) {
    out.array(3)
        .integer(proof.time)
        .integer(static_cast<int>(proof.sort))
        .binary(bytes_of(proof.marks));
  }
  pack_highstates(out, record);
  out.map(evidence.settled.size());
  for (const auto& [scope, time] : evidence.settled) out.unsigned_integer(scope).integer(time);
  pack_troubles(out, evidence.dropped);
  pack_streak(out, evidence.mended_highstates);
  out.array(3 * evidence.kills.size());
  for (const KillNote& kill : evidence.kills)
    out.integer(kill.time).text(kill.jid).text(kill.state);
}

void unpack_evidence(Fields in, MinionRecord& record) {
  Evidence& evidence = record.evidence;
  for (const Value each : in.next().items()) {
    Fields proof(each);
    evidence.proofs.push_back(
        {proof.time(), proof.number(Proof::Sort::kEnding), marks_in(proof.next().text())});
  }
  unpack_highstates(in.next(), record);
  for (const auto& [scope, time] : in.next().entries()) {
    evidence.settled[scope.unsigned_integer().value_or(0)] = bounded(time.integer_or(0));
  }
  evidence.dropped = troubles_in(in.next());
  evidence.mended_highstates = streak_in(in.next());
  for (Fields kills(in.next()); kills.has_more();) {
    evidence.kills.push_back({kills.time(), kills.text(), kills.text()});
  }
}

}  // namespace

std::string_view bytes_of(const std::vector<StateMark>& marks) {
  return {reinterpret_cast<const char*>(marks.data()), marks.size() * sizeof(StateMark)};
}

std::vector<StateMark> marks_in(std::string_view bytes) {
  std::vector<StateMark> marks(bytes.size() / sizeof(StateMark));
  bytes.copy(reinterpret_cast<char*>(marks.data()), marks.size() * sizeof(StateMark));
  return marks;
}

std::string packed(const MinionRecord& record) {
  Packer out;
  out.array(14).array(record.answers.size());
  for (const Return& answer : record.answers) pack_answer(out, answer);
  pack_troubles(out, record.troubles);
  pack_evidence(out, record);
  out.map(record.schedules.size());
  for (const auto& [name, times] : record.schedules) pack_times(out.text(name), times);
  out.array(record.keys.size());
  for (const auto& [master, note] : record.keys) {
    out.array(3).text(master).integer(note.time).integer(note.held ? 1 : 0);
  }
  pack_streak(out, record.failed_highstates);
  pack_streak(out, record.missed_jobs);
  pack_streak(out, record.missed_probes);
  out.integer(record.forgotten).integer(record.dismissed).integer(record.is_syndic ? 1 : 0);
  out.integer(record.lost).integer(record.noted);
  return out.value(Value::trusted(record.told)).take();
}

bool is_untroubled(Value packed) {
  constexpr int kItemsBetweenTroublesAndLost = 9;
  Fields in(packed);
  in.next();
  if (in.next().size() > 0) return false;
  for (int i = 0; i < kItemsBetweenTroublesAndLost; ++i) in.next();
  return in.time() == 0;
}

MinionRecord unpacked_record(const std::string& minion, Value packed, RecordParts parts) {
  MinionRecord record;
  Fields in(packed);
  const Value answers = in.next();
  record.answers.reserve(answers.size());
  for (const Value each : answers.items()) {
    Return& answer = record.answers.emplace_back();
    answer.minion = minion;
    unpack_answer(Fields(each), answer);
  }
  record.troubles = troubles_in(in.next());
  const Value evidence = in.next();
  if (parts == RecordParts::kAll) unpack_evidence(Fields(evidence), record);
  for (const auto& [name, times] : in.next().entries()) {
    record.schedules[std::string(name.text())] = times_in(times);
  }
  for (const Value each : in.next().items()) {
    Fields note(each);
    const std::string master = note.text();
    record.keys[master] = {note.time(), note.integer() != 0};
  }
  record.failed_highstates = streak_in(in.next());
  record.missed_jobs = streak_in(in.next());
  record.missed_probes = streak_in(in.next());
  record.forgotten = in.time();
  record.dismissed = in.time();
  record.is_syndic = in.integer() != 0;
  record.lost = in.time();
  record.noted = in.time();
  if (const Value told = in.next(); told.size() > 0) record.told = told.bytes();
  return record;
}

}  // namespace jobcache
