// The functions with which an operator stops a job on a minion.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "salt/outcome.hpp"

namespace jobcache {

// The jids of the jobs that a return of saltutil.kill_job, or of its like, says that it has ended.
bool kills_jobs(std::string_view function);
std::vector<std::string> jobs_killed(const Envelope& envelope);

// state.soft_kill makes a state run stop before some state. The run then returns as a success.
struct SoftKill {
  std::string jid;
  std::string state_id;  // Empty: before the next state.
};
std::optional<SoftKill> soft_kill_in(std::string_view function, Value arguments);

}  // namespace jobcache
