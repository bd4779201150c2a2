// Which jobs a JobFilter lets through.
#pragma once

#include <jobcache/questions.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/request.hpp"
#include "base/units.hpp"
#include "facts/job_record.hpp"

namespace jobcache {

struct JobClass;

inline constexpr std::string_view kFindJob = "saltutil.find_job";
inline constexpr std::string_view kListRunning = "saltutil.running";

// A name that looks like a glob, such as "web[1]", also matches itself.
bool any_matches(std::span<const std::string> globs, std::string_view text);
bool is_glob(std::string_view text);

// Whether a run of these functions is among `globs` (if there are any) and, unless `all`, is more
// than Salt's own bookkeeping.
bool functions_pass(std::span<const std::string> functions, std::span<const std::string> globs,
                    bool all);

// The conditions that a job's load can answer, and those that need all of its facts. Times are left
// to the scan.
bool load_passes(const JobFilter& filter, const Job& job);
bool record_passes(const JobFilter& filter, const JobRecord& record);
bool minions_pass(const JobFilter& filter, const JobRecord& record);  // A part of the latter.

// Whether the filter has conditions that a digest can answer, and whether such a job may meet them.
bool concerns_classes(const JobFilter& filter);
bool class_may_pass(const JobFilter& filter, const JobClass& jobs);

// A JobFilter as the parameters of a question, followed by `more`; and back.
std::vector<Parameter> filter_parameters(std::initializer_list<Parameter> more = {});
JobFilter filter_from(const Request& request);

}  // namespace jobcache
