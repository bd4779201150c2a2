// Each kind of fact about a job: how it is made, which fixes how it merges, and how it is read.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "facts/fact.hpp"
#include "facts/roster.hpp"
#include "facts/seal.hpp"
#include "salt/outcome.hpp"
#include "salt/run_kind.hpp"

namespace jobcache {

std::string_view name_of(Origin origin);  // As in rules and JSON output: "salt-call".
std::optional<Origin> origin_named(std::string_view name);
Origin origin_numbered(int64_t number);  // As stored; one that a later release adds is foreign.

// Loads: the best source wins, then the earliest.
enum class LoadSource { kPublished = 0, kForwarded = 1, kDerived = 2 };
LoadSource source_of(int64_t rank);
inline bool is_derived_load(const Fact& fact) {
  return fact.kind == Kind::kLoad && source_of(fact.rank) == LoadSource::kDerived;
}
Origin origin_of(Value load_or_return, LoadSource source);
Fact load_fact(std::string_view jid, Value load, LoadSource source, Stamp stamp);
Job job_of(const Fact& load);
AskedRun asked_run_of(const Fact& load);    // Also if its arguments are too long for a Job.
std::string packed(const AskedRun& asked);  // For kAskedField.
Value metadata_in(const Summary& load);

inline constexpr size_t kLargestSummarisedArguments = 2048;

// The fields of a load's summary: msgpack as Salt gave it, and absent where Salt gave none.
enum LoadField {
  kOriginField = 2,
  kFunField,
  kArgField,  // nil if too large for a summary.
  kTgtField,
  kTgtTypeField,
  kUserField,
  kMetadataField,
  kFunArgsField,    // Only where there is no `arg`.
  kScheduleField,   // nil if there is none; absent from what format 1 stored.
  kRanOnField,      // The minion, where a schedule's return names no target.
  kAskedField,      // Beside arguments that are too large: the AskedRun that they make.
  kPartField = 14,  // Never stored: the reader's grant covers only a part of the job.
};

// Returns: the earliest wins, but a whole one beats a trimmed copy. `digest` tells a repeat from a
// conflict.
Fact return_fact(const Return& summary, std::string_view payload, uint64_t digest, Stamp stamp);
// With the payload, if the fact was read with it. What format 1 stored is then judged again.
Return return_of(const Fact& fact);

// A return, with its payload, that has enough states to be worth coding against a base.
bool is_state_run(const Fact& fact);

// The fields of a return's summary. Those that would be 0 or empty are left out.
enum ReturnField {
  kFunctionsField = 2,
  kFailedField,
  kRetcodeField,
  kStatesOkField,
  kStatesChangedField,  // With the pending ones, as format 1 counts.
  kStatesFailedField,
  kSightingsField,  // {jid: pid}
  kWithheldField,
  kRunKindField,  // Absent only from what format 1 stored.
  kStatesPendingField,
  kStatesHashField,  // Only of a highstate. Format 2 had an array here, which reads as 0.
  kScopeField,       // [environment, narrowed]
  kQueuedAsField,
};

// End times: the latest wins. Throws kInvalid if `text` is not a time.
Fact end_time_fact(std::string_view jid, std::string_view text, Stamp stamp);
std::string end_time_of(const Fact& end_time);

// These say all by being there. Of two claims the first to arrive stays.
Fact conflict_fact(std::string_view jid, std::string_view minion, Stamp stamp);
Fact nocache_fact(std::string_view jid, Stamp stamp);
Fact claim_fact(std::string_view jid, Time time);

// Ties a state run that came back under a jid of its own to the jobs that it may belong to. Each
// of them, and that jid, gets one that names the `others`.
Fact queued_fact(std::string_view jid, std::string_view minion, std::span<const std::string> others,
                 Stamp stamp);
std::vector<std::string> others_of(const Fact& queued);

// The conflict that `offered` shows by meeting an incumbent of this rank and digest, if any.
std::optional<Fact> conflict_between(const Fact& offered, int64_t rank, uint64_t digest);

// The one field of an event's summary that the storage layer knows. Its payload is its data.
inline constexpr int kTagField = 2;

}  // namespace jobcache
