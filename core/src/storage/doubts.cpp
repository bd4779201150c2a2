// How losses reach the answers: through each job's facts, and through the store's Doubts.
#include <algorithm>
#include <iterator>

#include "base/units.hpp"
#include "storage/job_walker.hpp"
#include "storage/storage.hpp"

namespace jobcache {

void mark_damaged_jobs(const ReadQuery& query, Facts& read) {
  if (query.space != Space::kJobs) {
    for (const Loss& loss : read.losses) {
      if (loss.space == query.space && loss.job) read.damaged.push_back(*loss.job);
    }
    return;
  }
  std::vector<Fact> added;
  for (const std::string& job : query.jobs) {
    const auto left = facts_of(read.facts, {Space::kJobs, {0, job}});
    const Time started = left.empty() ? time_of_jid(job).value_or(0) : left[0].started;
    std::vector<Fact> own = losses_in_job(read.losses, {started, job}, left, INT64_MAX);
    if (!own.empty()) read.damaged.push_back(job);
    std::ranges::move(own, std::back_inserter(added));
  }
  if ((query.kinds & kinds(Kind::kLoss)) == 0 || !query.keys.empty()) return;
  std::ranges::move(added, std::back_inserter(read.facts));
  std::ranges::sort(read.facts, by_identity);
}

Doubts read_doubts(Storage& storage) {
  Doubts doubts;
  try {
    const Facts read = storage.read({Space::kNotes, {&kLossNotes, 1}, kinds(Kind::kLoss)});
    for (const Fact& fact : read.facts) doubts.add(loss_in(fact).value());
    for (const Loss& loss : read.losses) doubts.add(loss);
  } catch (const Error& error) {
    // The reads beside it tell of an outage that concerns the answer.
    if (error.code() != Error::kUnavailable) throw;
  }
  return doubts;
}

}  // namespace jobcache
