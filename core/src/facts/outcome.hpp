// How a return ended, for every shape that Salt gives one.
#pragma once

#include <functional>
#include <jobcache/job.hpp>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

// The fields of a return that matter here, found in one pass.
struct Envelope {
  explicit Envelope(Value payload);

  Value jid, id, fun, user, value, retcode, success, out;
  bool has_credentials = false;
};

// Fills functions, succeeded, retcode, states and sightings.
void judge(const Envelope& envelope, Return& summary);

// Equal for two deliveries of one return, whatever each master added to it.
uint64_t digest_of(const Envelope& envelope);

enum class StateResult { kOk, kChanged, kFailed };
bool is_state_key(std::string_view key);  // module_|-id_|-name_|-function

// Visits the states of a state run, of an orchestration, or of each of several functions.
void for_each_state(
    const Envelope& envelope,
    const std::function<void(std::string_view key, Value state, StateResult)>& each);

}  // namespace jobcache
