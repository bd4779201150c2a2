// What a store gets in place of a fact that cannot be stored, so that no job looks better for it.
#pragma once

#include <optional>
#include <string_view>

#include "facts/fact.hpp"

namespace jobcache {

// For a return, its outcome, which the return itself replaces if it arrives after all. For a
// roster, a name that will never answer. Other facts have none. `why` ends a sentence.
std::optional<Fact> stand_in_for(const Fact& fact, std::string_view why);

}  // namespace jobcache
