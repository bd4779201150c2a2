// From a job's record to the verdict on it.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "facts/verdict.hpp"
#include "questions/rollout.hpp"

namespace jobcache {

// Checks the query, and reads what it names. The records of absent jobs are not `known`.
std::vector<Rollout> read_rollouts(RolloutReader& reader, const Core& core,
                                   const StatusQuery& query);

std::vector<Status> statuses_of(const std::vector<Rollout>& rollouts, const StatusQuery& query);

// As summary(), of a job that has been read already.
bool summary_of(Storage& storage, const Rollout& job,
                const std::function<void(const ResultGroup&)>& each);

}  // namespace jobcache
