#include "salt/outcome.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

constexpr size_t kLongestDrawnJid = 32;
// A digest shows whether its return was trimmed, and whether Salt reported a failure.
constexpr uint64_t kTrimmedDigest = 0x7472696d6d656400;  // But for its last byte.
constexpr uint64_t kTrimmedFailure = 0x7472696d6d654400;
constexpr uint64_t kFailureMark = 0xfa11;  // The top bits of a whole return's digest.
constexpr int kFailureShift = 48;
constexpr uint64_t kContentBits = (uint64_t{1} << kFailureShift) - 1;

// Visits a field's one value, or its value for each of several functions.
template <class Each>
void for_each_part(Value field, bool several, const Each& each) {
  if (!several || !(field.is(Type::kMap) || field.is(Type::kArray))) return each(field);
  for (const Value item : field.items()) each(item);
  for (const auto& entry : field.entries()) each(entry.second);
}

// A value that may be a state, found together with the two fields that tell how it ended.
struct StateFields {
  Value all, result, changes;

  // Takes it off `rest` in one pass: a highstate's write spends much of its time here.
  explicit StateFields(std::string_view& rest) {
    const char* const begin = rest.data();
    std::string_view inside = rest;
    const Value header = Value::take_token(inside);
    if (!header.is(Type::kMap)) {
      Value::take(rest);
      return;
    }
    for (size_t left = header.size(); left > 0; --left) {
      const std::string_view name = Value::take(inside).text();
      const Value field = Value::take(inside);
      if (name == "result") result = field;
      if (name == "changes") changes = field;
    }
    all = Value::trusted({begin, inside.data()});
    rest = inside;
  }
};

// Whether `value` was a map of states.
bool visit_states(Value value, bool dry, const EachState& each) {
  if (!value.is(Type::kMap)) return false;
  bool any = false;
  std::string_view rest = value.bytes();
  for (size_t left = Value::take_token(rest).size(); left > 0; --left) {
    const Value key = Value::take(rest);
    const auto [state, result, changes] = StateFields(rest);
    if (!result || !is_state_key(key.text())) continue;
    any = true;
    const bool changed = changes.size() > 0;
    const bool pending = result.is(Type::kNil) || (dry && changed);
    each(key.text(), state,
         result.boolean() == false ? StateResult::kFailed
         : pending                 ? StateResult::kPending
         : changed                 ? StateResult::kChanged
                                   : StateResult::kOk);
  }
  return any;
}

// What an orchestration returned for each master that it ran on.
Value orchestration_of(const Envelope& envelope) {
  if (!is_orchestration(envelope.fun.text())) return {};
  const Value result = result_of(envelope);
  return result["data"] ? result["data"] : result;
}

// Runners and salt-ssh say how it went inside their return.
bool tells_outcome_inside(const Envelope& envelope) {
  return !envelope.retcode && !envelope.success;
}

AskedRun asked_of(const Envelope& envelope, std::span<const std::string> functions) {
  const bool inside = !envelope.arguments && tells_outcome_inside(envelope);
  return asked_run(functions, inside ? envelope.value["fun_args"] : envelope.arguments);
}

bool is_error_text(Value value) {
  if (value.is(Type::kArray)) return value.size() > 0 && (*value.items()).is_text();
  return value.is_text() && !value.text().empty();
}

bool lists_states(Value result) {
  for (const auto& [key, state] : result.entries()) {
    if (is_state_key(key.text()) && state["result"]) return true;
  }
  return false;
}

// Tests what each function that must answer with states gave; of an orchestration, each master.
template <class Test>
bool any_state_result(const Envelope& envelope, std::span<const std::string> functions,
                      const Test& test) {
  if (!envelope.fun.is(Type::kArray)) {
    if (runs_states(envelope.fun.text())) return test(result_of(envelope));
    if (asked_run(functions, {}).kind == RunKind::kShow) return false;
    for (const auto& master : orchestration_of(envelope).entries()) {
      if (master.first.text() != "retcode" && test(master.second)) return true;
    }
    return false;
  }
  // With `multifunc_ordered` the results are a list, and otherwise a map by function.
  auto ordered = envelope.value.items();
  std::set<std::string_view> unanswered;
  for (const std::string& function : functions) {
    const bool given = ordered != ordered.end();
    if (runs_states(function) && given && test(*ordered)) return true;
    if (runs_states(function) && !given) unanswered.insert(function);
    if (given) ++ordered;
  }
  for (const auto& [function, result] : envelope.value.entries()) {
    if (unanswered.erase(function.text()) > 0 && test(result)) return true;
  }
  return !unanswered.empty() && test(Value());
}

bool failed_to_render(const Envelope& envelope) {
  for (const auto& master : orchestration_of(envelope).entries()) {
    if (is_error_text(master.second)) return true;
  }
  return is_orchestration(envelope.fun.text()) && is_error_text(result_of(envelope));
}

bool is_refusal(Value result) {
  const Value first = result.is(Type::kArray) && result.size() > 0 ? *result.items() : result;
  return result["comment"].text() == "Disabled" ||
         (first.text().starts_with("The function") &&
          first.text().find("is running as PID") != std::string_view::npos);
}

// Salt stores no retcode for these, or 0.
bool failed_to_start(const Envelope& envelope) {
  if (runs_on_master(envelope.fun.text())) {
    return result_of(envelope).text().starts_with("\nPassed invalid arguments");
  }
  return !envelope.value["_error"].text().empty() || envelope.value.text().starts_with("ssh:");
}

RunKind kind_of(const Envelope& envelope, const AskedRun& asked, const Return& summary) {
  const StateCounts& states = summary.states;
  if (asked.kind == RunKind::kShow) {
    return is_refusal(result_of(envelope)) ? RunKind::kRefused : asked.kind;
  }
  if (state_count(states) == 0) {
    return any_state_result(envelope, summary.functions, is_refusal) ? RunKind::kRefused
                                                                     : asked.kind;
  }
  // A minion may be set to `test: True`, which only its pending states show. So may one state, and
  // the run beside it is real.
  const bool looks_dry =
      states.changed == 0 && (states.pending > 1 || states.pending == state_count(states));
  return asked.test || looks_dry ? RunKind::kDry : asked.kind;
}

// A module may set its retcode to anything, such as True or a command's status as text.
bool is_failing_code(Value code) {
  if (code.is_text()) return !code.text().empty() && code.text() != "0";
  return code.boolean() == true || code.number().value_or(0) != 0;
}

// A state that Salt skipped has another number of fields than one that it ran.
uint32_t share_of_states_hash(std::string_view key, Value state) {
  return static_cast<uint32_t>(hash(key, state.size()));
}

void note_sighting(Value job, std::vector<Sighting>& sightings) {
  const std::string_view jid = job["jid"].text();
  if (!jid.empty()) sightings.push_back({std::string(jid), job["pid"].integer_or(0)});
}

}  // namespace

Envelope::Envelope(Value payload) { note_fields(payload.entries()); }
Envelope::Envelope(std::span<const Value::Entry> entries) { note_fields(entries); }

template <class Entries>
void Envelope::note_fields(const Entries& entries) {
  Value resource;
  for (const auto& [key, field] : entries) {
    const std::string_view name = key.text();
    if (name == "jid") jid = field;
    if (name == "id") id = field;
    if (name == "resource_id" && field.is_text()) resource = field;
    if (name == "fun") fun = field;
    if (name == "user") user = field;
    if (name == "fun_args" || (name == "arg" && !arguments)) arguments = field;
    if (name == "return") value = field;
    if (name == "retcode") retcode = field;
    if (name == "success") success = field;
    if (name == "out") out = field;
    if (name == kQueuedAsKey) queued_as = field;
  }
  if (resource) id = resource;  // A master does this itself; a minion's returner gets both.
  if (!fun && runs_on_master(value["fun"].text())) fun = value["fun"];
}

bool is_state_key(std::string_view key) { return key.find("_|-") != std::string_view::npos; }

Value result_of(const Envelope& envelope) {
  const Value value = envelope.value;
  const bool wrapped = runs_on_master(envelope.fun.text()) ||
                       (tells_outcome_inside(envelope) && (value["retcode"] || value["jid"]));
  return wrapped && value["return"] ? value["return"] : value;
}

void for_each_state(const Envelope& envelope, const EachState& each) {
  if (!envelope.value.is(Type::kMap) && !envelope.value.is(Type::kArray)) return;
  const bool dry = asked_of(envelope, envelope.fun.texts()).test;
  for (const auto& master : orchestration_of(envelope).entries()) {
    visit_states(master.second, dry, each);
  }
  for_each_part(envelope.value, envelope.fun.is(Type::kArray), [&](Value part) {
    // salt-ssh may wrap a function's answer together with its retcode.
    if (!visit_states(part, dry, each) && !envelope.retcode)
      visit_states(part["return"], dry, each);
  });
}

void judge(const Envelope& envelope, Return& summary) {
  summary.functions = envelope.fun.texts();
  bool failed = false;
  const auto weigh = [&](Value retcode, Value success) {
    for_each_part(retcode, true, [&](Value code) {
      if (!is_failing_code(code)) return;
      failed = true;
      if (summary.retcode == 0) summary.retcode = code.integer_or(1);
    });
    for_each_part(success, true, [&](Value flag) { failed = failed || flag.boolean() == false; });
  };
  weigh(envelope.retcode, envelope.success);
  if (tells_outcome_inside(envelope)) {
    weigh(envelope.value["retcode"], envelope.value["success"]);
    failed = failed || failed_to_start(envelope);
  }
  if (orchestration_of(envelope)) weigh(result_of(envelope)["retcode"], {});

  StateCounts& states = summary.states = {};
  summary.states_hash = 0;
  for_each_state(envelope, [&](std::string_view key, Value state, StateResult result) {
    summary.states_hash += share_of_states_hash(key, state);
    ++(result == StateResult::kOk        ? states.ok
       : result == StateResult::kFailed  ? states.failed
       : result == StateResult::kPending ? states.pending
                                         : states.changed);
  });
  const AskedRun asked = asked_of(envelope, summary.functions);
  summary.kind = kind_of(envelope, asked, summary);
  summary.scope = asked.scope;
  summary.queued_as = envelope.queued_as.text().substr(0, kLongestDrawnJid);
  summary.succeeded = !failed && states.failed == 0 && summary.kind != RunKind::kRefused &&
                      !failed_to_render(envelope) &&
                      !any_state_result(envelope, summary.functions, std::not_fn(lists_states));
  weigh_states(summary);

  summary.sightings.clear();
  if (envelope.fun.text() == "saltutil.find_job") note_sighting(envelope.value, summary.sightings);
  if (envelope.fun.text() == "saltutil.running") {
    for (const Value job : envelope.value.items()) note_sighting(job, summary.sightings);
  }
}

uint32_t states_hash_of(const Envelope& envelope) {
  uint32_t sum = 0;
  for_each_state(envelope, [&sum](std::string_view key, Value state, StateResult) {
    sum += share_of_states_hash(key, state);
  });
  return sum;
}

void weigh_states(Return& summary) {
  const auto any_function = [&](auto test) { return std::ranges::any_of(summary.functions, test); };
  if (state_count(summary.states) == 0) {
    if (summary.succeeded && any_function(runs_states)) summary.succeeded = false;
  } else if (summary.kind == RunKind::kOther && !any_function(is_orchestration) &&
             !any_function(runs_on_master)) {
    summary.kind = RunKind::kSls;
  }
}

bool reports_failure(const Envelope& envelope, const Return& summary) {
  return summary.retcode != 0 || summary.states.failed > 0 || envelope.success.boolean() == false;
}

bool holds_trimmed_value(Value payload) {
  const std::string_view bytes = payload.bytes();
  // Its first letter is rare, which makes this ten times as fast as memmem.
  if (bytes.find(kTrimmedValue) == std::string_view::npos) return false;
  for (const auto& entry : payload.entries()) {
    if (holds_trimmed_value(entry.second)) return true;
  }
  return payload.text() == kTrimmedValue;
}

uint64_t trimmed_digest_of(const Envelope& envelope, bool failed) {
  return (failed ? kTrimmedFailure : kTrimmedDigest) |
         (hash(envelope.retcode.bytes(), hash(envelope.success.bytes())) & 0xff);
}

bool is_trimmed(uint64_t digest) {
  return digest >> 8 == kTrimmedDigest >> 8 || digest >> 8 == kTrimmedFailure >> 8;
}

uint64_t digest_of(const Envelope& envelope, bool failed) {
  const uint64_t digest =
      hash(envelope.value.bytes(), hash(envelope.retcode.bytes(), hash(envelope.success.bytes())));
  return failed ? (digest & kContentBits) | kFailureMark << kFailureShift : digest;
}

bool returns_differ(uint64_t one, uint64_t other) {
  if (is_trimmed(one) == is_trimmed(other)) return ((one ^ other) & kContentBits) != 0;
  if (is_trimmed(other)) std::swap(one, other);
  // The whole takes the place of the copy, and must not hide its failure.
  return one >> 8 == kTrimmedFailure >> 8 && other >> kFailureShift != kFailureMark;
}

}  // namespace jobcache
