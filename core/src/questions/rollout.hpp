// The orchestration or the batch that a job belongs to.
#pragma once

#include <functional>
#include <jobcache/questions.hpp>
#include <map>
#include <string>
#include <vector>

#include "questions/batch.hpp"

namespace jobcache {

struct Rollout {
  // Of an inferred batch: its ping's jid and target, its slices' command, and no returns. It
  // expects the minions that no slice has reached.
  JobRecord record;
  Status::Run kind = Status::Run::kJob;
  std::string step;  // The id of the state that launched it.
  bool inferred = false;
  bool going_on = false;  // More jobs may join it.
  std::vector<Rollout> jobs;
};

// For one thread. It may be asked again and again, and then reads less.
class RolloutReader {
 public:
  explicit RolloutReader(Core& core) : core_(core) {}

  // One for each distinct job, in the order given; with `whole`, for each distinct rollout.
  std::vector<Rollout> read(const std::vector<std::string>& jids, bool whole);

 private:
  Rollout rollout_of(JobRecord record);

  Core& core_;
  std::map<std::string, std::vector<Launch>> earlier_;  // By jid: what started before that job.
};

Rollout lone(JobRecord record);  // Without the jobs that may belong to it.
Rollout tree_of(Storage& storage, const InferredBatch& batch);

// `rollout` first, then its jobs and theirs.
void for_each_in(const Rollout& rollout, const std::function<void(const Rollout&)>& each);

}  // namespace jobcache
