// What the pages about minions share.
#pragma once

#include <jobcache/fleet.hpp>
#include <memory>
#include <span>

#include "console/parts.hpp"

namespace jobcache::cli::console {

// The fleet now, less the minions that the page's filter leaves out.
std::shared_ptr<const FleetView> shown_fleet(const Source& source);

void add_doubts(const FleetView& fleet, Page& page);  // Call it once the headline is set.

Html since(const Since& began);  // "at least since" where that is all that is known.
Html conditions(const Minion& minion);
std::string_view tone_of(const Trouble& trouble);
std::string kind_of(const Trouble& trouble);

// The lists refer to their arguments.
List cause_list(const Source& source, std::span<const Cause> causes, std::string_view flag);
Html cause_row(const Source& source, const Cause& cause, bool open);
List minion_list(const Source& source, std::span<const Minion* const> minions);
Html minion_row(const Source& source, const Minion& minion);

}  // namespace jobcache::cli::console
