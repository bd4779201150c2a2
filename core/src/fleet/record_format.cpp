// A record as msgpack arrays. Fields may be added at the end of any array.
#include <algorithm>

#include "base/items.hpp"
#include "base/packer.hpp"
#include "fleet/record.hpp"

namespace jobcache {
namespace {

class Fields : public Items {
 public:
  using Items::Items;

  // Bounded, since an import may give anything, and times are added to.
  Time time() { return std::clamp<Time>(integer(), 0, INT64_MAX / 8); }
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
  Time time = 0;
  for (Fields in(array); in.has_more();) {
    times.push_back(time = std::min(time + in.time(), INT64_MAX / 8));
  }
  return times;
}

void pack_answer(Packer& out, const Return& answer) {
  const StateCounts& states = answer.states;
  out.array(15).integer(answer.time).text(answer.jid).texts(answer.functions).text(answer.master);
  out.integer(answer.succeeded ? 1 : 0).integer(answer.retcode).integer(answer.size);
  out.integer(states.ok).integer(states.changed).integer(states.failed).integer(states.pending);
  out.integer(static_cast<int>(answer.withheld)).integer(static_cast<int>(answer.kind));
  out.unsigned_integer(answer.scope.environment).integer(answer.scope.narrowed ? 1 : 0);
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
}

void pack_trouble(Packer& out, TroubleKey key, const TroubleRecord& trouble) {
  out.array(11).integer(static_cast<int>(key.kind)).unsigned_integer(key.state);
  pack_streak(out, trouble.streak);
  out.integer(static_cast<int>(trouble.subject)).integer(trouble.by_requisite ? 1 : 0);
  out.text(trouble.id).text(trouble.function).text(trouble.sls);
  out.texts(trouble.words.names).text(trouble.words.comment).text(trouble.words.error_output);
}

void unpack_trouble(Fields in, MinionRecord& record) {
  const TroubleKey key{in.number(Trouble::Kind::kFlapping), state_in(in.hash())};
  TroubleRecord trouble{streak_in(in.next()),
                        in.number(Trouble::Subject::kWithheld),
                        in.integer() != 0,
                        in.text(),
                        in.text(),
                        in.text(),
                        {in.next().texts(), in.text(), in.text()}};
  if (!trouble.streak.empty()) record.troubles.emplace(key, std::move(trouble));
}

Proof proof_in(Fields in) {
  Proof proof{in.time(), in.hash(), in.integer() != 0};
  const std::string_view marks = in.next().text();
  proof.marks.resize(marks.size() / sizeof(StateMark));
  marks.copy(reinterpret_cast<char*>(proof.marks.data()), proof.marks.size() * sizeof(StateMark));
  return proof;
}

}  // namespace

std::string packed(const MinionRecord& record) {
  Packer out;
  out.array(15).array(record.answers.size());
  for (const Return& answer : record.answers) pack_answer(out, answer);
  out.array(record.troubles.size());
  for (const auto& [key, trouble] : record.troubles) pack_trouble(out, key, trouble);
  out.array(record.proofs.size());
  for (const Proof& proof : record.proofs) {
    out.array(4).integer(proof.time).unsigned_integer(proof.scope).integer(proof.dry ? 1 : 0);
    out.binary({reinterpret_cast<const char*>(proof.marks.data()),
                proof.marks.size() * sizeof(StateMark)});
  }
  out.map(record.clean_runs.size());
  for (const auto& [scope, times] : record.clean_runs)
    pack_times(out.unsigned_integer(scope), times);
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

MinionRecord unpacked_record(const std::string& minion, Value packed) {
  MinionRecord record;
  Fields in(packed);
  const Value answers = in.next();
  record.answers.reserve(answers.size());
  for (const Value each : answers.items()) {
    Return& answer = record.answers.emplace_back();
    answer.minion = minion;
    unpack_answer(Fields(each), answer);
  }
  for (const Value each : in.next().items()) unpack_trouble(Fields(each), record);
  for (const Value each : in.next().items()) record.proofs.push_back(proof_in(Fields(each)));
  for (const auto& [scope, times] : in.next().entries()) {
    record.clean_runs[scope.unsigned_integer().value_or(0)] = times_in(times);
  }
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
