#include "storage/mirror_filter.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "privacy/rules.hpp"

namespace jobcache {
namespace {

// A load that is derived from a return seldom knows who published the job.
bool may_meet(Rule when, const Job& job, bool final) {
  if (!final && job.user.empty()) when.users.clear();
  if (!final && job.origin == Origin::kForeign) when.origins.clear();
  return job_meets(when, job);
}

bool concerns_sinks(const Fact& fact) {
  return fact.kind == Kind::kReturn || fact.kind == Kind::kEvent ||
         (fact.kind == Kind::kLoad && !is_derived_load(fact));
}

}  // namespace

bool has_filter(const Mirror& mirror) {
  const Rule& when = mirror.when;
  return mirror.send != Mirror().send || !when.functions.empty() || !when.users.empty() ||
         !when.origins.empty() || !when.minions.empty() || when.outcome != Rule::Outcome::kAny;
}

bool job_meets(const Rule& when, const Job& job) {
  std::vector<std::string> names = job.functions;
  for (const std::string& function : job.functions) {
    if (runs_on_master(function)) names.push_back(function.substr(function.find('.') + 1));
  }
  return selects(when, names, job.user, job.origin);
}

bool is_sent(const Mirror& mirror, const Fact& fact, const Fact* load, bool final) {
  if (fact.kind == Kind::kFinished || fact.kind == Kind::kChange) return true;
  if (!concerns_sinks(fact)) return false;
  if (!has_filter(mirror)) return true;
  if (fact.kind == Kind::kEvent) return (mirror.send & Mirror::kEvents) != 0;
  if (fact.kind == Kind::kLoad) {
    return (mirror.send & Mirror::kLoads) != 0 && job_meets(mirror.when, job_of(fact));
  }
  if ((mirror.send & Mirror::kReturns) == 0) return false;
  const std::vector<std::string>& globs = mirror.when.minions;
  if (!globs.empty() && !any_glob_matches(globs, fact.key) &&
      std::ranges::count(globs, fact.key) == 0)
    return false;
  Return summary = return_of(without_payload(fact));
  Job job = load != nullptr ? job_of(*load) : Job{.origin = Origin::kForeign};
  if (!summary.functions.empty()) job.functions = std::move(summary.functions);
  return accepts_outcome(mirror.when, summary.succeeded) && may_meet(mirror.when, job, final);
}

}  // namespace jobcache
