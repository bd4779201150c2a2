#include "salt/state_report.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/json.hpp"
#include "base/packer.hpp"
#include "base/text.hpp"
#include "salt/state_marks.hpp"

namespace jobcache {
namespace {

bool is_state_run(Value value) {
  for (const auto& [key, state] : value.entries()) {
    if (is_state_key(key.text())) return true;
  }
  return false;
}

// Of several functions' results, those that are no state runs.
std::string other_results(Value results) {
  if (results.is(Value::Type::kMap)) {
    MapPacker others;
    for (const auto& [function, value] : results.entries()) {
      if (!is_state_run(value)) others.keyed(function).value(value);
    }
    return others.size() > 0 ? others.take() : "";
  }
  Packer others;
  size_t count = 0;
  for (const Value value : results.items()) {
    if (is_state_run(value)) continue;
    others.value(value);
    ++count;
  }
  return count > 0 ? Packer().array(count).raw(others.bytes()).take() : "";
}

}  // namespace

std::string StateReport::id() const { return std::string(StateKey(key, fields).id); }
std::string StateReport::name() const { return std::string(StateKey(key, fields).name); }

std::string StateReport::function() const { return StateKey(key).full_function(); }

std::string StateReport::comment() const {
  const Value comment = fields["comment"];
  return comment.is(Value::Type::kArray) ? join(comment.texts(), "\n") : text_or_json(comment);
}

std::optional<double> StateReport::milliseconds() const {
  const Value duration = fields["duration"];
  double number = duration.number().value_or(-1);
  const std::string_view text = duration.text();  // Old minions send "12.3 ms".
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool StateReport::failed_by_requisite() const {
  return result == StateResult::kFailed && fields["comment"].text().starts_with(kRequisiteFailed);
}

bool StateReport::ran() const {
  const bool disabled =
      fields["comment"].text().find("is currently disabled by") != std::string::npos;
  return fields["__state_ran__"].boolean() != false && !failed_by_requisite() && !disabled;
}

bool ResultParts::may_have_stopped() const {
  const auto last = std::ranges::max_element(states, {}, [](const StateReport& state) {
    return state.fields["__run_num__"].integer_or(0);
  });
  return last != states.end() && last->result == StateResult::kFailed;
}

ResultParts::ResultParts(std::string_view payload) {
  const Envelope envelope(Value::trusted(payload));
  std::vector<std::pair<int64_t, StateReport>> numbered;
  for_each_state(envelope, [&](std::string_view key, Value fields, StateResult result) {
    numbered.push_back({fields["__run_num__"].integer_or(0), {result, key, fields}});
  });
  std::sort(numbered.begin(), numbered.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second.result, a.first, a.second.key) <
           std::tie(a.second.result, b.first, b.second.key);
  });
  for (const auto& [number, state] : numbered) states.push_back(state);

  if (states.empty()) {
    rest = result_of(envelope).bytes();
  } else if (envelope.fun.is(Value::Type::kArray)) {
    rest = other_results(envelope.value);
  }
}

}  // namespace jobcache
