// What a store could not read, and the facts that keep that on record.
//
// A loss is stored in each job that it may concern, so it travels and expires with the job. What it
// means for a minion's latest run outlives the job, and is stored in the notes, under kLossNotes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "facts/fact.hpp"

namespace jobcache {

// As much as is known of some lost facts.
struct Loss {
  std::optional<Space> space;
  std::optional<std::string> job;
  std::optional<Kind> kind;  // With it, `key` is known too.
  std::string key;
  Time earliest = 0;  // The span in which the lost facts were received.
  Time latest = INT64_MAX;
  int64_t records = 0;  // If not 0, the job is whole once it has so many facts from that span.

  auto operator<=>(const Loss&) const = default;
};
using Losses = std::set<Loss>;

inline const std::string kLossNotes = "lost records";

Loss loss_of(const Fact& damaged);

// Stores `loss` in its job, which began at `started`. Without a job it goes to the notes.
// `cause` takes the place of a master's name.
inline constexpr std::string_view kLostInExport = "an export";
Fact loss_fact(const Loss& loss, Time started, std::string_view cause = {});
std::optional<Loss> loss_in(const Fact& fact);  // If it records one.

// Whether `fact` records a loss that its job's other facts have not made good, as an import may.
bool is_still_lost(const Fact& fact, std::span<const Fact> of_job);

// The loss facts that a job needs. `left` is what could be read of it.
std::vector<Fact> losses_in_job(const Losses& losses, const Position& job,
                                std::span<const Fact> left, Time now);

// Gathers what losses mean beyond their jobs: whose latest run may be gone, and since when.
class Doubts {
 public:
  void add(const Loss& loss);  // One of a known job is passed over.
  // The loss facts of a job. `unanswered` has the minions that it expects and has no return of.
  void add(std::span<const Fact> losses, std::span<const std::string> unanswered);

  bool empty() const { return jobs_until_ == INT64_MIN && returns_until_.empty(); }
  // Whether jobs that began then may be gone whole.
  bool cover_job(Time started) const { return started <= jobs_until_; }
  // Whether a return of the minion that came after this time may be gone.
  bool cover_newest(const std::string& minion, Time time) const;

  std::vector<Fact> notes(Time now) const;  // To store. A span without an end ends `now`.

 private:
  Time jobs_until_ = INT64_MIN;
  std::map<std::string, Time> returns_until_;  // By minion. The empty name stands for any.
};

// Older stores kept the losses of unknown jobs in these two jobs.
inline const std::string kOldLossJobs[] = {"jobcache: damage in an unknown job",
                                           "jobcache: damage outside the index"};
inline bool is_old_loss_job(std::string_view job) {
  return job == kOldLossJobs[0] || job == kOldLossJobs[1];
}
// What they hold, and what reading them `met`, in today's terms.
Losses old_losses(std::span<const Fact> facts, const Losses& met);

}  // namespace jobcache
