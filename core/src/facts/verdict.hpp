// The one verdict on a job. Every command, listing, message and page takes it from here.
#pragma once

#include <functional>
#include <jobcache/job.hpp>
#include <span>
#include <string>
#include <string_view>

#include "facts/job_record.hpp"

namespace jobcache {

// What whoever asks may change. The defaults are the job as it stands.
struct VerdictTerms {
  std::span<const std::string> also_expected;  // Sorted.
  std::span<const std::string> ignored;        // Globs of minions that do not count.
  bool fail_on_changes = false;                // A changed or pending state fails the job.
  bool has_jobs = false;  // It heads a rollout, whose jobs tell who should answer.
};

// `record` must be made of all of the job's facts, and have been through complete() of
// storage/records.hpp.
Verdict verdict_of(const JobRecord& record, const VerdictTerms& terms = {});
std::string_view name_of(Verdict verdict);

enum class Standing { kSucceeded, kFailed, kKilled, kMissing, kIgnored };

// Visits, in order of name, each minion that is expected or has answered. `answer` may be null.
void for_each_minion(
    const JobRecord& record, const VerdictTerms& terms,
    const std::function<void(const std::string& minion, Standing, const Return* answer)>& each);

}  // namespace jobcache
