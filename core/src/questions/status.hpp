// From a job's record to the verdict on it.
#pragma once

#include <jobcache/questions.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "facts/job_record.hpp"

namespace jobcache {

struct Core;

// A record for each distinct jid of the query, in its order. Those of absent jobs are not `known`.
std::vector<JobRecord> read_records(Core& core, const StatusQuery& query);

std::vector<Status> statuses_of(const std::vector<JobRecord>& records, const StatusQuery& query);

// What a verdict rests on.
struct Evidence {
  bool partial = false;
  bool known = true;
  bool expected_known = false;
  bool nocache = false;
  bool any_missing = false;
  bool any_failed = false;
  bool conflict = false;
};
Verdict verdict_of(const Evidence& evidence);
std::string_view name_of(Verdict verdict);

// What the lists of minions do not tell, a sentence each.
std::vector<std::string> notes_on(const Status& status);

}  // namespace jobcache
