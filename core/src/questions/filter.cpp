#include "questions/filter.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/verdict.hpp"
#include "salt/target.hpp"
#include "slices/digest.hpp"

namespace jobcache {
namespace {

bool is_bookkeeping(std::string_view function) {
  return function == kFindJob || function == kListRunning || function.starts_with("runner.jobs.") ||
         function.starts_with("runner.jobcache.");
}

bool any_passes(std::span<const std::string> globs, std::span<const std::string> texts) {
  return globs.empty() || std::ranges::any_of(texts, [&](const std::string& text) {
           return any_matches(globs, text);
         });
}

bool origin_and_target_pass(const JobFilter& filter, const Job& job) {
  if (!filter.origins.empty() && std::ranges::count(filter.origins, job.origin) == 0) return false;
  return any_passes(filter.targets, job.targets) ||
         any_passes(filter.targets, names_in_target(job.target_type, job.targets));
}

std::vector<Origin> origins_named(std::span<const std::string> names) {
  std::vector<Origin> origins;
  for (const std::string& name : names) {
    const std::optional<Origin> origin = origin_named(name);
    if (!origin) {
      throw Error(Error::kInvalid,
                  concat("origin: ", in_quotes(name),
                         " is none of published, scheduled, salt-call, runner and foreign"));
    }
    origins.push_back(*origin);
  }
  return origins;
}

bool involves(const JobRecord& record, std::span<const std::string> globs) {
  // A runner's return bears its master's name, which a minion on that machine may share.
  if (record.job.origin == Origin::kRunner) return false;
  return any_passes(globs, record.expected) ||
         std::ranges::any_of(record.returns, [&](const Return& answer) {
           return any_matches(globs, answer.minion);
         });
}

// In an outage no job has a verdict, so what the spool lacks has to tell.
bool is_incomplete(const JobRecord& record) {
  return record.partial ? !record.complete() : verdict_of(record) == Verdict::kIncomplete;
}

}  // namespace

bool any_matches(std::span<const std::string> globs, std::string_view text) {
  return std::ranges::find(globs, text) != globs.end() || any_glob_matches(globs, text);
}

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool functions_pass(std::span<const std::string> functions, std::span<const std::string> globs,
                    bool all) {
  if (!all && !functions.empty() && std::ranges::all_of(functions, is_bookkeeping)) return false;
  return any_passes(globs, functions);
}

bool load_passes(const JobFilter& filter, const Job& job) {
  const Value metadata = Value::trusted(job.metadata);
  // A list may turn out to be a slice of a batch, and a foreign job to be scheduled.
  const bool may_change = job.target_type == "list" || job.origin == Origin::kForeign;
  return functions_pass(job.functions, filter.functions, filter.all) &&
         (may_change || origin_and_target_pass(filter, job)) &&
         any_passes(filter.users, {&job.user, 1}) &&
         std::ranges::all_of(filter.metadata, [&](const auto& condition) {
           const Value value = metadata[condition.first];
           return value && any_matches({&condition.second, 1}, text_or_json(value));
         });
}

bool record_passes(const JobFilter& filter, const JobRecord& record) {
  if (!record.known || !origin_and_target_pass(filter, record.job)) return false;
  if (filter.failed && !record.any_failed()) return false;
  if (filter.incomplete && (record.nocache || !is_incomplete(record))) return false;
  return minions_pass(filter, record);
}

bool minions_pass(const JobFilter& filter, const JobRecord& record) {
  return filter.minions.empty() || involves(record, filter.minions);
}

bool concerns_classes(const JobFilter& filter) {
  return !filter.functions.empty() || !filter.users.empty() || !filter.origins.empty() ||
         !filter.metadata.empty() || filter.failed || filter.incomplete;
}

bool class_may_pass(const JobFilter& filter, const JobClass& jobs) {
  if (jobs.may_be_anything) return true;
  return functions_pass(jobs.functions, filter.functions, filter.all) &&
         any_passes(filter.users, {&jobs.user, 1}) &&
         (filter.origins.empty() || jobs.origin == Origin::kForeign ||
          std::ranges::count(filter.origins, jobs.origin) > 0) &&
         (filter.metadata.empty() || jobs.has_metadata) &&
         (!filter.failed || jobs.may_have_failed) && (!filter.incomplete || jobs.may_be_incomplete);
}

std::vector<Parameter> filter_parameters(std::initializer_list<Parameter> more) {
  std::vector<Parameter> parameters = {
      {"function", Parameter::kTexts, "GLOB", "Jobs that run such a function"},
      {"target", Parameter::kTexts, "GLOB", "Jobs whose target was written so"},
      {"minion", Parameter::kTexts, "GLOB", "Jobs that such a minion answered or should answer"},
      {"user", Parameter::kTexts, "GLOB", "Jobs that such a user published"},
      {"origin", Parameter::kNames, "NAME,...",
       "published, scheduled, salt-call, runner or foreign"},
      {"metadata", Parameter::kPairs, "KEY=GLOB", "Jobs with this metadata"},
      {"since", Parameter::kTime, "TIME",
       "Started at or after: 2h, 2026-12-25T08:00, or Salt's form"},
      {"until", Parameter::kTime, "TIME", "Started at or before"},
      {"failed", Parameter::kFlag, "", "Jobs in which a minion failed"},
      {"incomplete", Parameter::kFlag, "",
       "Jobs with missing minions, or no list of who should answer"},
      {"all", Parameter::kFlag, "", "Also Salt's probes, and the jobs.* and jobcache.* runners"}};
  parameters.insert(parameters.end(), more);
  return parameters;
}

JobFilter filter_from(const Request& request) {
  return {.functions = request.texts("function"),
          .targets = request.texts("target"),
          .minions = request.texts("minion"),
          .users = request.texts("user"),
          .metadata = request.pairs("metadata"),
          .since = request.time("since"),
          .until = request.time("until"),
          .failed = request.flag("failed"),
          .incomplete = request.flag("incomplete"),
          .all = request.flag("all"),
          .origins = origins_named(request.texts("origin"))};
}

}  // namespace jobcache
