// A return's value, taken apart for people.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "salt/outcome.hpp"

namespace jobcache {

inline constexpr std::string_view kRequisiteFailed = "One or more requisite failed";

struct StateReport {
  StateResult result = StateResult::kOk;
  std::string_view key;
  Value fields;  // As the minion sent them: comment, changes, duration, ...

  std::string id() const;
  std::string name() const;
  std::string function() const;  // "file.managed"
  std::string comment() const;
  std::string_view sls() const { return fields["__sls__"].text(); }
  std::optional<double> milliseconds() const;
  std::string_view error_output() const { return fields["changes"]["stderr"].text(); }
  std::string_view diff() const { return fields["changes"]["diff"].text(); }

  bool failed_by_requisite() const;  // Only because a state that it requires did.
  // False if a requisite, such as `onchanges`, or `state.disable` kept it from running.
  bool ran() const;
};

// Refers to the payload, which must outlive it.
struct ResultParts {
  explicit ResultParts(std::string_view payload);

  // Whether the last state that ran failed, so that `failhard` may have kept others from running.
  bool may_have_stopped() const;

  // The failed, then the changed, then the rest; each in the order that they ran.
  std::vector<StateReport> states;
  // msgpack: what is not a state, without a runner's wrapping. Empty if that leaves nothing.
  std::string rest;
};

}  // namespace jobcache
