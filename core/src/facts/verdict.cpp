#include "facts/verdict.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/text.hpp"

namespace jobcache {
namespace {

bool is_ignored(const VerdictTerms& terms, const std::string& minion) {
  // A name that looks like a glob, such as "web[1]", also matches itself.
  return std::ranges::count(terms.ignored, minion) > 0 || any_glob_matches(terms.ignored, minion);
}

}  // namespace

void for_each_minion(const JobRecord& record, const VerdictTerms& terms,
                     const std::function<void(const std::string&, Standing, const Return*)>& each) {
  const auto visit = [&](const std::string& minion, const Return* answer) {
    each(minion,
         is_ignored(terms, minion)                           ? Standing::kIgnored
         : std::ranges::binary_search(record.killed, minion) ? Standing::kKilled
         : answer == nullptr || std::ranges::binary_search(record.trimmed, minion)
             ? Standing::kMissing
         : answer->succeeded ? Standing::kSucceeded
                             : Standing::kFailed,
         answer);
  };
  std::vector<std::string> widened;
  if (record.known && !terms.also_expected.empty()) {
    std::ranges::set_union(record.expected, terms.also_expected, std::back_inserter(widened));
  }
  auto answer = record.returns.begin();
  const auto end = record.returns.end();
  for (const std::string& minion : widened.empty() ? record.expected : widened) {
    for (; answer != end && answer->minion < minion; ++answer) visit(answer->minion, &*answer);
    visit(minion, answer != end && answer->minion == minion ? &*answer++ : nullptr);
  }
  for (; answer != end; ++answer) visit(answer->minion, &*answer);
}

Verdict verdict_of(const JobRecord& record, const VerdictTerms& terms) {
  if (record.partial) return Verdict::kUnreachable;
  if (!record.known) return Verdict::kUnknown;
  bool missing = !record.expects_any() && terms.also_expected.empty() && !terms.has_jobs;
  bool failed = record.reused || std::ranges::any_of(record.conflicting, [&](const auto& minion) {
                  return !is_ignored(terms, minion);
                });
  if (record.stored_tally) {
    missing |= record.stored_tally->missing > 0;
    failed |= record.stored_tally->failed > 0;
  } else {
    for_each_minion(record, terms,
                    [&](const std::string&, Standing standing, const Return* answer) {
                      missing |= standing == Standing::kMissing;
                      failed |= standing == Standing::kFailed || standing == Standing::kKilled;
                      failed |= standing == Standing::kSucceeded && terms.fail_on_changes &&
                                answer->states.changed + answer->states.pending > 0;
                    });
  }
  if (missing || record.nocache || record.damaged || !record.doubts.empty()) {
    return Verdict::kIncomplete;
  }
  return failed ? Verdict::kFailed : Verdict::kSucceeded;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::string_view kByExitStatus[] = {"succeeded",  "failed",  "",
                                                "incomplete", "unknown", "unreachable"};
  return kByExitStatus[static_cast<size_t>(verdict)];
}

}  // namespace jobcache
