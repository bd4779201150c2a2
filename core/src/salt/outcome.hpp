// How a return ended, for every shape that Salt gives one.
#pragma once

#include <functional>
#include <jobcache/job.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"

namespace jobcache {

inline constexpr std::string_view kQueuedAsKey = "jobcache_queued_as";

// The fields of a return that matter here, found in one pass.
struct Envelope {
  explicit Envelope(Value payload);
  explicit Envelope(std::span<const Value::Entry> entries);

  Value jid, id, fun, user, arguments, value, retcode, success, out;
  Value queued_as;  // Our own field; see Return::queued_as.

 private:
  template <class Entries>
  void note_fields(const Entries& entries);
};

// What the function gave, without the wrapping that a runner or salt-ssh puts around it.
Value result_of(const Envelope& envelope);

enum class StateResult { kOk, kPending, kChanged, kFailed };
using EachState = std::function<void(std::string_view key, Value state, StateResult)>;

// Fills functions, succeeded, retcode, kind, scope, states, states_hash and sightings.
void judge(const Envelope& envelope, Return& summary);

uint32_t states_hash_of(const Envelope& envelope);  // As judge() gives it.

// The part of judge() that needs only the summary, and so also corrects those of older releases: a
// state function succeeds only with states, and a return with states is a state run.
void weigh_states(Return& summary);

// Whether Salt or one of the states says that it failed. Only that shows in a trimmed copy too.
bool reports_failure(const Envelope& envelope, const Return& summary);

// Equal for two deliveries of one return, whatever each master added to it.
uint64_t digest_of(const Envelope& envelope, bool failed = false);

// In a cluster a peer learns of a return from an event, in which Salt replaces large values with
// VALUE_TRIMMED. Such a copy has a digest that says so.
inline constexpr std::string_view kTrimmedValue = "VALUE_TRIMMED";
bool holds_trimmed_value(Value payload);
uint64_t trimmed_digest_of(const Envelope& envelope, bool failed);
bool is_trimmed(uint64_t digest);

// Whether returns with these digests are known not to be deliveries of the same one.
bool returns_differ(uint64_t one, uint64_t other);

bool is_state_key(std::string_view key);  // module_|-id_|-name_|-function

// Visits the states of a state run, of an orchestration, or of each of several functions.
void for_each_state(const Envelope& envelope, const EachState& each);

}  // namespace jobcache
