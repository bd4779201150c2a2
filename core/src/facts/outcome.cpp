#include "facts/outcome.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "facts/kinds.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;
using EachState = std::function<void(std::string_view, Value, StateResult)>;

// These answer with a map of states, so a list or a text from one is an error message.
constexpr std::string_view kStateRuns[] = {"state.apply",  "state.highstate", "state.sls",
                                           "state.sls_id", "state.single",    "state.top",
                                           "state.high",   "state.template",  "state.test"};

// Visits a field's one value, or its value for each of several functions.
template <class Each>
void for_each_part(Value field, bool several, const Each& each) {
  if (!several || !(field.is(Type::kMap) || field.is(Type::kArray))) return each(field);
  for (const Value item : field.items()) each(item);
  for (const auto& entry : field.entries()) each(entry.second);
}

// Whether `value` was a map of states.
bool visit_states(Value value, const EachState& each) {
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
    const bool changed = changes.size() > 0 || result.is(Type::kNil);
    each(key.text(), state,
         result.boolean() == false ? StateResult::kFailed
         : changed                 ? StateResult::kChanged
                                   : StateResult::kOk);
  }
  return any;
}

// What an orchestration returned for each master that it ran on.
Value orchestration_of(const Envelope& envelope) {
  if (!envelope.fun.text().starts_with("runner.state.")) return {};
  return envelope.value["return"]["data"];
}

bool is_error_text(Value value) {
  if (value.is(Type::kArray)) return value.size() > 0 && (*value.items()).is_text();
  return value.is_text() && !value.text().empty();
}

bool failed_to_render(const Envelope& envelope, const std::vector<std::string>& functions) {
  for (const auto& master : orchestration_of(envelope).entries()) {
    if (is_error_text(master.second)) return true;
  }
  const bool several = envelope.fun.is(Type::kArray);
  return std::ranges::any_of(functions, [&](const std::string& function) {
    return std::ranges::find(kStateRuns, function) != std::end(kStateRuns) &&
           is_error_text(several ? envelope.value[function] : envelope.value);
  });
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
    if (name == "return") value = field;
    if (name == "retcode") retcode = field;
    if (name == "success") success = field;
    if (name == "out") out = field;
    if (name == "key" || name == "token" || name == "kwargs") has_credentials = true;
  }
  if (!fun && runs_on_master(value["fun"].text())) fun = value["fun"];
}

bool is_state_key(std::string_view key) { return key.find("_|-") != std::string_view::npos; }

void for_each_state(const Envelope& envelope, const EachState& each) {
  for (const auto& master : orchestration_of(envelope).entries()) visit_states(master.second, each);
  for_each_part(envelope.value, envelope.fun.is(Type::kArray), [&](Value part) {
    // salt-ssh may wrap a function's answer together with its retcode.
    if (!visit_states(part, each) && !envelope.retcode) visit_states(part["return"], each);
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
  // Runners and salt-ssh say how it went inside their return.
  if (!envelope.retcode && !envelope.success) {
    weigh(envelope.value["retcode"], envelope.value["success"]);
  }
  if (orchestration_of(envelope)) weigh(envelope.value["return"]["retcode"], {});

  StateCounts& states = summary.states;
  for_each_state(envelope, [&states](std::string_view, Value, StateResult result) {
    ++(result == StateResult::kOk       ? states.ok
       : result == StateResult::kFailed ? states.failed
                                        : states.changed);
  });
  summary.succeeded =
      !failed && states.failed == 0 && !failed_to_render(envelope, summary.functions);

  if (envelope.fun.text() == "saltutil.find_job") note_sighting(envelope.value, summary.sightings);
  if (envelope.fun.text() == "saltutil.running") {
    for (const Value job : envelope.value.items()) note_sighting(job, summary.sightings);
  }
}

uint64_t digest_of(const Envelope& envelope) {
  return hash(envelope.value.bytes(),
              hash(envelope.retcode.bytes(), hash(envelope.success.bytes())));
}

}  // namespace jobcache
