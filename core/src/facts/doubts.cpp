#include "facts/doubts.hpp"

#include "base/text.hpp"
#include "facts/kinds.hpp"
#include "facts/seal.hpp"

namespace jobcache {
namespace {

constexpr std::string_view kDoubtedJobs = "doubt of jobs";
constexpr std::string_view kDoubtedReturn = "doubt of minion ";

// The later of two takes the place.
Fact doubt(std::string_view key, Time time) {
  Fact fact = new_fact(Space::kJobs, Kind::kClaim, kUnknownJobDamage, key, {time, {}});
  fact.rank = INT64_MAX - time;
  seal(fact);
  return fact;
}

}  // namespace

Fact doubt_of_jobs(Time until) { return doubt(kDoubtedJobs, until); }

Fact doubt_of_return(std::string_view minion, Time started) {
  const std::string key = concat(kDoubtedReturn, minion);
  return key.size() > JOBCACHE_MAX_NAME ? doubt_of_return({}, started) : doubt(key, started);
}

bool is_doubt_of_return(const Fact& fact) {
  return fact.job == kUnknownJobDamage && fact.key.starts_with(kDoubtedReturn);
}

Doubts::Doubts(std::span<const Fact> facts, bool unrepaired) {
  for (const Fact& fact : facts) {
    if (fact.key == kDoubtedJobs) {
      jobs_until_ = fact.time;
    } else if (is_doubt_of_return(fact)) {
      returns_[fact.key.substr(kDoubtedReturn.size())] = fact.time;
    }
  }
  if (unrepaired) jobs_until_ = INT64_MAX;
}

bool Doubts::cover_newest(const std::string& minion, Time time) const {
  const auto lost_later = [&](const std::string& name) {
    const auto found = returns_.find(name);
    return found != returns_.end() && time < found->second;
  };
  return time <= jobs_until_ || lost_later(minion) || lost_later({});
}

}  // namespace jobcache
