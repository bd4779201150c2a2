#include "questions/filter.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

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

bool involves(const JobRecord& record, std::span<const std::string> globs) {
  // A runner's return bears its master's name, which a minion on that machine may share.
  if (record.job.origin == Origin::kRunner) return false;
  return any_passes(globs, record.expected) ||
         std::ranges::any_of(record.returns, [&](const Return& answer) {
           return any_matches(globs, answer.minion);
         });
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
  return functions_pass(job.functions, filter.functions, filter.all) &&
         any_passes(filter.targets, job.targets) && any_passes(filter.users, {&job.user, 1}) &&
         std::ranges::all_of(filter.metadata, [&](const auto& condition) {
           const Value value = metadata[condition.first];
           return value && any_matches({&condition.second, 1}, text_or_json(value));
         });
}

bool record_passes(const JobFilter& filter, const JobRecord& record) {
  if (!record.known) return false;
  if (filter.failed && !record.any_failed()) return false;
  if (filter.incomplete && (record.nocache || record.complete())) return false;
  return filter.minions.empty() || involves(record, filter.minions);
}

std::vector<std::string> split_at_commas(std::span<const std::string> texts) {
  std::vector<std::string> names;
  for (std::string_view rest : texts) {
    for (size_t comma = 0; comma != std::string_view::npos; rest.remove_prefix(comma + 1)) {
      comma = rest.find(',');
      names.emplace_back(rest.substr(0, comma));
    }
  }
  return names;
}

std::pair<std::string, std::string> metadata_condition(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string key(text.substr(0, equals));
  if (key.empty()) {
    throw Error(Error::kInvalid, concat("metadata: ", in_quotes(text),
                                        " names no key; write KEY=GLOB, such as ticket=CHG-*"));
  }
  return {key, equals == std::string_view::npos ? "*" : std::string(text.substr(equals + 1))};
}

}  // namespace jobcache
