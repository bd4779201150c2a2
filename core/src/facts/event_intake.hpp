// An event as a fact. Its key is a digest of tag and data, and its "job" the minute it happened in,
// so every master that reports it makes a fact of the same identity.
#pragma once

#include <jobcache/events.hpp>
#include <optional>
#include <string_view>

#include "base/value.hpp"
#include "facts/fact.hpp"

namespace jobcache {

// Removes what must not be stored. Throws kInvalid for an event without a tag or over a limit.
Fact event_fact(const Options& options, std::string_view tag, Value data, Stamp stamp);

// Takes the place of an event in any store that it is put in. Readers pass over it.
inline constexpr std::string_view kErasedTag = "jobcache/erased";
Fact erased_event(const Fact& event);
bool is_erased_event(const Fact& event);

Event event_of(const Fact& fact);  // With the data, if the fact was read with its payload.

// The start of the minute that a group of events is named for.
std::optional<Time> minute_of(std::string_view group);

}  // namespace jobcache
