// Tells the kinds of state run apart by their function and arguments.
#pragma once

#include <jobcache/job.hpp>
#include <span>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

// These answer with a map of states, so a list or a text from one is an error message.
bool runs_states(std::string_view function);
bool is_orchestration(std::string_view function);

// What was asked for: never kUnknown or kRefused. Of several functions the first of a kind counts.
RunKind kind_asked(std::span<const std::string> functions, Value arguments);

// The arguments that keep some of the top file out of a highstate, as text to compare.
std::string states_left_out(std::span<const std::string> functions, Value arguments);

// A return need not repeat its arguments, so those of its job may tell more.
RunKind kind_within(RunKind of_job, const Return& answer);

std::string_view name_of(RunKind kind);
RunKind kind_named(std::string_view name);

}  // namespace jobcache
