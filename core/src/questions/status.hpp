// From a job's record to the verdict on it.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "questions/run.hpp"

namespace jobcache {

// Checks the query, and reads what it names. The records of absent jobs are not `known`.
std::vector<RunTree> read_runs(RunReader& reader, const Core& core, const StatusQuery& query);

std::vector<Status> statuses_of(const std::vector<RunTree>& runs, const StatusQuery& query);

// What a verdict rests on.
struct Evidence {
  bool partial = false;
  bool known = true;
  bool expected_known = false;
  bool nocache = false;
  bool in_doubt = false;  // A record is damaged, or a run is not known to be whole.
  bool any_missing = false;
  bool any_failed = false;
  bool conflict = false;
};
Verdict verdict_of(const Evidence& evidence);
std::string_view name_of(Verdict verdict);

// What the lists of minions do not tell, a sentence each.
std::vector<std::string> notes_on(const Status& status);

}  // namespace jobcache
