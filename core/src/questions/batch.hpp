// Batches. Each opens with a test.ping of its whole target, and then runs on a few of those who
// answered at a time. From Salt 3008 on all slices share one jid; before, each is a job of its own.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

// A job as its load tells of it.
struct Launch {
  Job job;
  uint64_t command = 0;  // Equal for publishes of one function with the same arguments.
};

// The publishes and runners that started in this time, oldest first, without Salt's probes.
std::vector<Launch> launches_between(Storage& storage, Time first, Time last);

struct InferredBatch {
  JobRecord ping;
  std::vector<std::string> slices;  // Jids, oldest first.
  bool ambiguous = false;           // A slice may as well belong to another batch.
};

bool may_be_slice(const Job& job);

// The batch that `member`, one of `launches`, is a slice or the ping of.
std::optional<InferredBatch> infer_batch(Storage& storage, std::span<const Launch> launches,
                                         const Launch& member);

}  // namespace jobcache
