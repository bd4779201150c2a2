#include "salt/outcome.hpp"

#include <algorithm>
#include <cstring>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;
using EachState = std::function<void(std::string_view, Value, StateResult)>;

constexpr std::string_view kTrimmedValue = "VALUE_TRIMMED";
constexpr uint64_t kTrimmedDigest = 0x7472696d6d656400;  // But for its last byte.

// Visits a field's one value, or its value for each of several functions.
template <class Each>
void for_each_part(Value field, bool several, const Each& each) {
  if (!several || !(field.is(Type::kMap) || field.is(Type::kArray))) return each(field);
  for (const Value item : field.items()) each(item);
  for (const auto& entry : field.entries()) each(entry.second);
}

// Whether `value` was a map of states.
bool visit_states(Value value, bool dry, const EachState& each) {
  bool any = false;
  for (const auto& [key, state] : value.entries()) {
    if (!is_state_key(key.text())) continue;
    Value result;
    Value changes;
    for (const auto& [name, field] : state.entries()) {
      const std::string_view text = name.text();
      if (text == "result") result = field;
      if (text == "changes") changes = field;
    }
    if (!result) continue;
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

RunKind kind_asked_of(const Envelope& envelope, std::span<const std::string> functions) {
  const bool inside = !envelope.arguments && tells_outcome_inside(envelope);
  return kind_asked(functions, inside ? envelope.value["fun_args"] : envelope.arguments);
}

bool is_error_text(Value value) {
  if (value.is(Type::kArray)) return value.size() > 0 && (*value.items()).is_text();
  return value.is_text() && !value.text().empty();
}

// What each function that applies or shows states gave; of an orchestration, each master too.
template <class Test>
bool any_state_result(const Envelope& envelope, std::span<const std::string> functions,
                      const Test& test) {
  for (const auto& master : orchestration_of(envelope).entries()) {
    if (test(master.second)) return true;
  }
  const bool several = envelope.fun.is(Type::kArray);
  return std::ranges::any_of(functions, [&](const std::string& function) {
    return (runs_states(function) || is_orchestration(function)) &&
           test(several ? envelope.value[function] : result_of(envelope));
  });
}

bool is_refusal(Value result) {
  const Value first = result.is(Type::kArray) && result.size() > 0 ? *result.items() : result;
  return first.text().starts_with("The function") &&
         first.text().find("is running as PID") != std::string_view::npos;
}

// Salt stores no retcode for these, or 0.
bool failed_to_start(const Envelope& envelope) {
  if (runs_on_master(envelope.fun.text())) {
    return result_of(envelope).text().starts_with("\nPassed invalid arguments");
  }
  return !envelope.value["_error"].text().empty() || envelope.value.text().starts_with("ssh:");
}

RunKind kind_of(const Envelope& envelope, const Return& summary) {
  const RunKind asked = kind_asked_of(envelope, summary.functions);
  const StateCounts& states = summary.states;
  if (asked == RunKind::kShow) return is_refusal(result_of(envelope)) ? RunKind::kRefused : asked;
  if (states.ok == 0 && any_state_result(envelope, summary.functions, is_refusal)) {
    return RunKind::kRefused;
  }
  // A minion may be set to `test: True`. So may one state, and then the others must still count.
  const bool looks_dry = states.pending > 0 && states.changed == 0 && states.failed == 0;
  return looks_dry ? RunKind::kDry : asked;
}

// A module may set its retcode to anything, such as True or a command's status as text.
bool is_failing_code(Value code) {
  if (code.is_text()) return !code.text().empty() && code.text() != "0";
  return code.boolean() == true || code.number().value_or(0) != 0;
}

void note_sighting(Value job, std::vector<Sighting>& sightings) {
  const std::string_view jid = job["jid"].text();
  if (!jid.empty()) sightings.push_back({std::string(jid), job["pid"].integer_or(0)});
}

}  // namespace

Envelope::Envelope(Value payload) {
  for (const auto& [key, field] : payload.entries()) {
    const std::string_view name = key.text();
    if (name == "jid") jid = field;
    if (name == "id") id = field;
    if (name == "fun") fun = field;
    if (name == "user") user = field;
    if (name == "fun_args" || (name == "arg" && !arguments)) arguments = field;
    if (name == "return") value = field;
    if (name == "retcode") retcode = field;
    if (name == "success") success = field;
    if (name == "out") out = field;
    if (name == "key" || name == "token" || name == "kwargs") has_credentials = true;
  }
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
  const bool dry = kind_asked_of(envelope, envelope.fun.texts()) == RunKind::kDry;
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
  for_each_state(envelope, [&states](std::string_view, Value, StateResult result) {
    ++(result == StateResult::kOk        ? states.ok
       : result == StateResult::kFailed  ? states.failed
       : result == StateResult::kPending ? states.pending
                                         : states.changed);
  });
  summary.kind = kind_of(envelope, summary);
  summary.succeeded = !failed && states.failed == 0 && summary.kind != RunKind::kRefused &&
                      !any_state_result(envelope, summary.functions, is_error_text);

  summary.sightings.clear();
  if (envelope.fun.text() == "saltutil.find_job") note_sighting(envelope.value, summary.sightings);
  if (envelope.fun.text() == "saltutil.running") {
    for (const Value job : envelope.value.items()) note_sighting(job, summary.sightings);
  }
}

bool kills_jobs(std::string_view function) {
  return function.starts_with("saltutil.kill_") || function.starts_with("saltutil.term_") ||
         function == "saltutil.signal_job";
}

std::vector<std::string> jobs_killed(const Envelope& envelope) {
  std::vector<std::string> jids;
  if (!kills_jobs(envelope.fun.text())) return jids;
  for (const std::string& text : envelope.value.texts()) {
    // "Signal 9 sent to job JID at pid 123". Other signals than these may leave the job running.
    for (const std::string_view signal : {"2", "9", "15"}) {
      const std::string lead = concat("Signal ", signal, " sent to job ");
      const size_t end = text.rfind(" at pid ");
      if (text.starts_with(lead) && end != std::string::npos && end > lead.size()) {
        jids.push_back(text.substr(lead.size(), end - lead.size()));
      }
    }
  }
  return jids;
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

uint64_t trimmed_digest_of(const Envelope& envelope) {
  return kTrimmedDigest | (hash(envelope.retcode.bytes(), hash(envelope.success.bytes())) & 0xff);
}

bool is_trimmed(uint64_t digest) { return digest >> 8 == kTrimmedDigest >> 8; }

uint64_t digest_of(const Envelope& envelope) {
  return hash(envelope.value.bytes(),
              hash(envelope.retcode.bytes(), hash(envelope.success.bytes())));
}

}  // namespace jobcache
