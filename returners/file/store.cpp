// Putting and erasing: decide from the index, under the lock, which records to append.

#include "store.hpp"

#include <forward_list>

namespace jobcache::file {
namespace {

using plugin::view;

// Records to append, with the bytes that nobody else owns for them.
struct Batch {
  std::vector<Record> records;
  std::forward_list<std::string> frees;

  Record& add(Record::Type type, const Job& job, const Garbage& garbage = {}) {
    Record& record = records.emplace_back(Record{.type = type,
                                                 .space = job.space,
                                                 .job = job.name,
                                                 .born = job.born,
                                                 .started = job.started});
    if (!garbage.empty()) record.frees = frees.emplace_front(encode_garbage(garbage));
    return record;
  }

  void add(const jobcache_fact& fact, const Job& job, const Garbage& garbage) {
    Record& record = add(Record::kFact, job, garbage);
    record.continued = true;
    record.kind = fact.kind;
    record.key = view(fact.key);
    record.master = view(fact.master);
    record.time = fact.time;
    record.rank = fact.rank;
    record.digest = fact.digest;
    record.summary = view(fact.summary);
    record.payload = view(fact.payload);
  }
};

void check_storable(const jobcache_fact& fact) {
  if (fact.space >= kSpaces || fact.kind >= 32 || fact.time < 0 || fact.started < 0 ||
      std::max(fact.summary.size, fact.payload.size) > kMaxPartSize) {
    throw Failure(JOBCACHE_PLUGIN_REJECTED,
                  "a file store cannot hold a fact of over 2 GiB, from before 1970, or of an "
                  "unknown kind");
  }
}

bool same_job(const jobcache_fact& left, const jobcache_fact& right) {
  return left.space == right.space && view(left.job) == view(right.job);
}

// Whether the job holds a fact of this kind with an empty key, or is about to.
bool holds(Index& index, const std::optional<Job>& stored, std::span<const jobcache_fact> offered,
           uint8_t kind) {
  const auto first = std::ranges::lower_bound(offered, kind, {}, &jobcache_fact::kind);
  return (first != offered.end() && first->kind == kind && first->key.size == 0 &&
          first->unless_kind == 0) ||
         (stored && index.fact(*stored, kind, {}));
}

// The receipt for offering `fact` against the one at `incumbent`, which loses if it is damaged.
jobcache_receipt contest(Call& call, Log& log, const jobcache_fact& fact, const Entry& incumbent) {
  if (const Standing* standing = log.standing(incumbent.at, incumbent.extent)) {
    return plugin::contest(fact,
                           {.rank = standing->rank,
                            .master = plugin::bytes(standing->master),
                            .digest = standing->digest},
                           call.guarded_kinds());
  }
  call.warn(log.segment_at(incumbent.at).damage_report(incumbent.at, incumbent.extent));
  return {JOBCACHE_ADDED};
}

// Judges one job's facts, and adds those that win to `batch` as one group.
void offer(Call& call, Ledger& ledger, std::span<const jobcache_fact> facts,
           std::span<jobcache_receipt> receipts, Batch& batch) {
  Index& index = ledger.index();
  const jobcache_fact& first = facts.front();
  const std::optional<Job> stored = index.job(first.space, view(first.job));
  Job job = stored.value_or(Job{first.space, view(first.job), ledger.end(), first.started});
  for (const jobcache_fact& fact : facts) job.started = std::min(job.started, fact.started);

  const bool moves = stored && job.started < stored->started;
  if (moves) batch.add(Record::kStart, *stored).continued = true;
  const size_t records_before = batch.records.size();
  for (size_t i = 0; i < facts.size(); ++i) {
    const jobcache_fact& fact = facts[i];
    receipts[i] = {JOBCACHE_ADDED};
    Garbage garbage;
    if (fact.unless_kind != 0 && holds(index, stored, facts, fact.unless_kind)) {
      receipts[i].verdict = JOBCACHE_DROPPED;
      continue;
    }
    if (const auto incumbent = stored ? index.fact(job, fact.kind, view(fact.key)) : std::nullopt) {
      receipts[i] = contest(call, ledger.log(), fact, *incumbent);
      if (receipts[i].verdict == JOBCACHE_KEPT) continue;
      garbage[ledger.log().base_of(incumbent->at)] = incumbent->extent;
    }
    batch.add(fact, job, garbage);
  }
  if (batch.records.size() > records_before) {
    batch.records.back().continued = false;
  } else if (moves) {
    batch.add(Record::kStart, job);
  }
}

// What erasing a job depends on, and what it would free.
struct Survey {
  Position latest = 0;
  int64_t newest = INT64_MIN;
  Garbage garbage;
};

Survey survey(Ledger& ledger, const Job& job) {
  std::vector<std::pair<uint8_t, Entry>> facts;
  ledger.index().facts(job, UINT32_MAX, facts);
  Survey found{job.latest};
  for (const auto& [kind, entry] : facts) {
    found.newest = std::max(found.newest, entry.time);
    found.garbage[ledger.log().base_of(entry.at)] += entry.extent;
  }
  return found;
}

}  // namespace

void Store::put(Call& call, std::span<const jobcache_fact> facts,
                std::span<jobcache_receipt> receipts) {
  std::ranges::for_each(facts, check_storable);
  ledger_.attempt(call, [&] {
    Batch batch;
    batch.records.reserve(facts.size());
    const plugin::ByteLock lock = ledger_.lock(call);
    for (size_t first = 0, count = 0; first < facts.size(); first += count) {
      count = 1;
      while (first + count < facts.size() && same_job(facts[first], facts[first + count])) ++count;
      offer(call, ledger_, facts.subspan(first, count), receipts.subspan(first, count), batch);
    }
    ledger_.append(call, batch.records, Ledger::kToGrow);
  });
  ledger_.finish_writing(call);
}

void Store::erase(Call& call, std::span<jobcache_erasure> jobs) {
  try {
    erase_now(call, jobs);
  } catch (const DiskFull&) {
    // Earlier erasures have used up the reserve, but they have also left room to give back.
    while (tidy(call)) continue;
    erase_now(call, jobs);
  }
}

void Store::sync(Call& call) {
  ledger_.attempt(call, [&] {
    ledger_.catch_up(call);
    ledger_.log().sync_newest();
  });
}

void Store::erase_now(Call& call, std::span<jobcache_erasure> jobs) {
  ledger_.attempt(call, [&] {
    // Large jobs take long to survey, so under the lock that is redone only for those that changed.
    Index& index = ledger_.index();
    std::vector<Survey> surveys;
    ledger_.catch_up(call);
    for (const jobcache_erasure& erasure : jobs) {
      const std::optional<Job> job = index.job(erasure.space, view(erasure.job));
      surveys.push_back(job ? survey(ledger_, *job) : Survey{});
    }
    Batch batch;
    std::vector<jobcache_erasure*> due;
    const plugin::ByteLock lock = ledger_.lock(call);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const std::optional<Job> job = index.job(jobs[i].space, view(jobs[i].job));
      if (!job) continue;
      if (job->latest != surveys[i].latest) surveys[i] = survey(ledger_, *job);
      if (surveys[i].newest > jobs[i].newest) continue;
      // One group, so that a full disk erases all or none, and `erased` tells the truth.
      batch.add(Record::kErasure, *job, surveys[i].garbage).continued = true;
      due.push_back(&jobs[i]);
    }
    if (!due.empty()) batch.records.back().continued = false;
    ledger_.append(call, batch.records, Ledger::kToShrink);
    for (jobcache_erasure* erasure : due) erasure->erased = 1;
  });
  ledger_.finish_writing(call);
}

}  // namespace jobcache::file
