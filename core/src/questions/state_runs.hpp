// Minions' state runs as their jobs still hold them, for the questions that need whole lists of
// states.
#pragma once

#include <jobcache/fleet.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "salt/state_report.hpp"
#include "storage/storage.hpp"

namespace jobcache {

// With its payload, and placed within its job. Nothing if it is gone or damaged.
std::optional<Return> whole_run(Storage& storage, const std::string& jid, const std::string& minion,
                                Gaps& gaps);

StateEnding ending_of(const StateReport& state, const Return& run);

}  // namespace jobcache
