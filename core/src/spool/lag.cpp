#include "spool/lag.hpp"

#include <algorithm>

#include "facts/kinds.hpp"

namespace jobcache {
namespace {

constexpr size_t kJobsRemembered = 1000;

bool is_failure(const Fact& fact) {
  return fact.kind == Kind::kReturn && Summary(fact).integer(kFailedField) != 0;
}

}  // namespace

bool LagRule::allows(std::span<const Fact> facts, bool hurried) const {
  // Jids that are claimed by the hundred could well meet another master's.
  if (std::ranges::count_if(facts, is_reservation) > 1) return false;
  std::string_view one_minions_job;  // Unknown until its only return comes.
  return std::ranges::all_of(facts, [&](const Fact& fact) {
    if (is_derived_load(fact)) {
      if (Summary(fact).integer(kOriginField) != static_cast<int>(Origin::kForeign)) {
        one_minions_job = fact.job;
      }
      return true;
    }
    // Nobody may have expected the minion, or it may have sent a good return before.
    if (is_failure(fact)) return fact.job == one_minions_job || failed_.contains(fact.job);
    if (fact.kind == Kind::kLoad || fact.kind == Kind::kRoster) {
      return hurried && unpublished_.contains(fact.job);
    }
    if (is_reservation(fact)) return hurried;
    return fact.kind == Kind::kReturn || fact.kind == Kind::kEndTime || fact.kind == Kind::kEvent;
  });
}

void LagRule::note(std::span<const Fact> facts, bool stored) {
  for (auto* jobs : {&unpublished_, &failed_}) {
    if (jobs->size() > kJobsRemembered) jobs->clear();
  }
  for (const Fact& fact : facts) {
    if (is_reservation(fact)) {
      unpublished_.insert(fact.job);
    } else {
      unpublished_.erase(fact.job);
    }
    if (stored && is_failure(fact)) failed_.insert(fact.job);
  }
}

}  // namespace jobcache
