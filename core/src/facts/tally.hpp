// A large job's counts, kept beside it so that a listing need not read its returns. Upkeep derives
// them. They hold only while the job has as many returns as then, and the same other facts.
#pragma once

#include <optional>
#include <span>

#include "facts/job_record.hpp"

namespace jobcache {

inline constexpr int64_t kFewestReturnsTallied = 256;
inline constexpr Kinds kAllButReturns = kAllKinds & ~kinds(Kind::kReturn);

// From all of a job's facts, sorted by identity. Nothing if a return could be replaced unnoticed.
std::optional<Fact> tally_fact(std::span<const Fact> of_job, Time now);

// What takes a tally's place before a repair, which may drop returns.
Fact voided(const Fact& tally);

// The one among a job's sorted facts, if it still holds now that the job has so many returns.
std::optional<Tally> tally_in(std::span<const Fact> of_job, int64_t returns);

}  // namespace jobcache
