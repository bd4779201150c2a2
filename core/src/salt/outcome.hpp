// How a return ended, for every shape that Salt gives one.
#pragma once

#include <functional>
#include <jobcache/job.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

// The fields of a return that matter here, found in one pass.
struct Envelope {
  explicit Envelope(Value payload);

  Value jid, id, fun, user, arguments, value, retcode, success, out;
  bool has_credentials = false;
};

// What the function gave, without the wrapping that a runner or salt-ssh puts around it.
Value result_of(const Envelope& envelope);

// Fills functions, succeeded, retcode, kind, states and sightings.
void judge(const Envelope& envelope, Return& summary);

// The jids of the jobs that a return of saltutil.kill_job, or of its like, says that it has ended.
bool kills_jobs(std::string_view function);
std::vector<std::string> jobs_killed(const Envelope& envelope);

// Equal for two deliveries of one return, whatever each master added to it.
uint64_t digest_of(const Envelope& envelope);

// In a cluster a peer learns of a return from an event, in which Salt replaces large values with
// VALUE_TRIMMED. Such a copy has a digest that says so.
bool holds_trimmed_value(Value payload);
uint64_t trimmed_digest_of(const Envelope& envelope);
bool is_trimmed(uint64_t digest);

enum class StateResult { kOk, kPending, kChanged, kFailed };
bool is_state_key(std::string_view key);  // module_|-id_|-name_|-function

// Visits the states of a state run, of an orchestration, or of each of several functions.
void for_each_state(
    const Envelope& envelope,
    const std::function<void(std::string_view key, Value state, StateResult)>& each);

}  // namespace jobcache
