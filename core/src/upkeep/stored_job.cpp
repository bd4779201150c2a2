#include "upkeep/stored_job.hpp"

#include <algorithm>

#include "base/sorting.hpp"
#include "facts/codec.hpp"

namespace jobcache {
namespace {

// A job's size shows only once it is read, so the batch follows the last one's. The ceiling bounds
// the surprise when huge jobs follow small ones.
constexpr size_t kFactsInBatch = 20'000;
constexpr size_t kMostJobsAtOnce = 32;

bool is_damaged(const Fact& fact) { return !intact(fact, false); }

StoredJob stored_job_of(const Place& place, std::span<const Fact> facts) {
  StoredJob stored{.place = place, .facts = std::ssize(facts)};
  for (const Fact& fact : facts) {
    stored.newest = std::max(stored.newest, fact.time);
    stored.events += fact.kind == Kind::kEvent;
  }
  const bool reserved = facts.size() == 1 && facts[0].kind == Kind::kClaim;
  stored.is_job = place.space == Space::kJobs && !reserved;

  std::vector<Fact> undamaged;
  if (std::any_of(facts.begin(), facts.end(), is_damaged)) {
    std::remove_copy_if(facts.begin(), facts.end(), std::back_inserter(undamaged), is_damaged);
    facts = undamaged;
  }
  try {
    auto records = assemble(facts, false);
    if (!records.empty()) stored.record = std::move(records.front());
  } catch (const Error&) {
    stored.understood = false;
  }
  JobRecord& record = stored.record;
  record.job.jid = place.position.job;
  record.job.started = place.position.started;
  record.updated = std::max(record.updated, place.position.started);
  if (!record.has_load && !record.returns.empty()) {
    record.job.functions = record.returns.front().functions;
  }
  return stored;
}

}  // namespace

std::span<const Fact> facts_of(std::span<const Fact> sorted, const std::string& job) {
  return {std::ranges::lower_bound(sorted, job, {}, &Fact::job),
          std::ranges::upper_bound(sorted, job, {}, &Fact::job)};
}

std::vector<Place> StoredJobReader::page(std::span<const Space> spaces, const Position& after,
                                         bool newest_first) {
  std::vector<Place> places;
  storage_.with_store([&](Store& store) {
    for (const Space space : spaces) {
      for (Position& position : store.scan({space, newest_first, after, kPage})) {
        places.push_back({space, std::move(position)});
      }
    }
  });
  std::sort(places.begin(), places.end(), [newest_first](const Place& a, const Place& b) {
    return newest_first ? b.position < a.position : a.position < b.position;
  });
  if (places.size() > kPage) places.resize(kPage);
  return places;
}

std::vector<Fact> StoredJobReader::read(std::span<const Place> places, Space space, Kinds wanted) {
  std::vector<std::string> jobs;
  for (const Place& place : places) {
    if (place.space == space) jobs.push_back(place.position.job);
  }
  // A job whose start moved can be in a list twice.
  sort_distinct(jobs);

  std::vector<Fact> found;
  if (jobs.empty()) return found;
  storage_.with_store(
      [&](Store& store) { found = store.read({.space = space, .jobs = jobs, .kinds = wanted}); });
  std::sort(found.begin(), found.end(), by_identity);
  return found;
}

std::vector<Fact> StoredJobReader::facts(std::span<const Place> places, Kinds wanted) {
  if (places.empty()) return {};
  std::vector<Fact> found = read(places, places.front().space, wanted);
  std::erase_if(found, is_damaged);
  return found;
}

bool StoredJobReader::for_each(std::span<const Place> places,
                               const std::function<bool(const StoredJob&)>& each) {
  while (!places.empty()) {
    const auto batch = places.first(std::min(batch_, places.size()));
    places = places.subspan(batch.size());

    std::vector<StoredJob> stored_jobs(batch.size());
    size_t facts_read = 1;
    for (const Space space : kExpiringSpaces) {
      const std::vector<Fact> found = read(batch, space, kAllKinds);
      facts_read += found.size();
      for (size_t i = 0; i < batch.size(); ++i) {
        if (batch[i].space != space) continue;
        stored_jobs[i] = stored_job_of(batch[i], facts_of(found, batch[i].position.job));
      }
    }
    batch_ = std::clamp<size_t>(batch.size() * kFactsInBatch / facts_read, 1,
                                std::min(2 * batch_, kMostJobsAtOnce));
    for (const StoredJob& stored : stored_jobs) {
      if (!each(stored)) return false;
    }
  }
  return true;
}

bool StoredJobReader::walk(Position& cursor, bool newest_first,
                           const std::function<bool(const StoredJob&)>& each) {
  for (;;) {
    const std::vector<Place> places = page(kExpiringSpaces, cursor, newest_first);
    const bool went_on = for_each(places, [&](const StoredJob& stored) {
      cursor = stored.place.position;
      return each(stored);
    });
    if (!went_on || places.size() < kPage) return went_on;
  }
}

}  // namespace jobcache
