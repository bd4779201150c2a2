// The fact that a job was stopped on a minion. It is derived from the job that stopped it.
#pragma once

#include <jobcache/job.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "facts/fact.hpp"

namespace jobcache {

struct Kill {
  std::string minion;
  bool soft = false;     // By state.soft_kill, after which the run still returns.
  std::string state_id;  // The state before which a soft kill stops it; empty for the next.
};

// Whether a soft kill that was sent then came in time to be why a run ended without a failure.
inline bool may_have_stopped(Time sent, const Return& run) {
  return sent <= run.time && run.kind != RunKind::kOther && run.retcode == 0 &&
         run.states.failed == 0;
}

// Of equal kills the earliest stays.
Fact kill_fact(std::string_view jid, const Kill& kill, Stamp stamp);

// Nothing for a fact of any other kind. Older releases stored a kill as a claim.
std::optional<Kill> kill_of(const Fact& fact);

}  // namespace jobcache
