// From a job's record to the verdict on it.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "facts/verdict.hpp"
#include "questions/run.hpp"

namespace jobcache {

// Checks the query, and reads what it names. The records of absent jobs are not `known`.
std::vector<RunTree> read_runs(RunReader& reader, const Core& core, const StatusQuery& query);

std::vector<Status> statuses_of(const std::vector<RunTree>& runs, const StatusQuery& query);

// What the lists of minions do not tell, a sentence each.
std::vector<std::string> notes_on(const Status& status);

}  // namespace jobcache
