// What a state run was asked to do, by its function and arguments, and what its return proves.
#pragma once

#include <jobcache/job.hpp>
#include <span>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

// These must answer with a map of states; any other answer from one is a failure.
bool runs_states(std::string_view function);
bool is_orchestration(std::string_view function);
bool runs_on_master(std::string_view function);  // A runner or a wheel function.

struct AskedRun {
  RunKind kind = RunKind::kOther;  // Never kUnknown or kRefused.
  RunScope scope;
  bool test = false;    // With test=True or mock=True, whatever the function.
  bool queues = false;  // With queue=True.
};

// Of several functions, the first that has to do with states counts.
AskedRun asked_run(std::span<const std::string> functions, Value arguments);

// A return need not repeat its arguments, so those of its job may tell more of its kind and scope.
void place_within(const AskedRun& job, Return& answer);

inline int64_t state_count(const StateCounts& states) {
  return states.ok + states.changed + states.failed + states.pending;
}

// Whether the states that it lists as ok or changed really passed. A pending one never did: a
// minion can be set to `test: True`, and that does not always show.
inline bool really_ran(const Return& answer) {
  return answer.kind == RunKind::kHighstate || answer.kind == RunKind::kSls;
}

std::string_view name_of(RunKind kind);
RunKind kind_named(std::string_view name);

}  // namespace jobcache
