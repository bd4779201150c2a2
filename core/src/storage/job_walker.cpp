#include "storage/job_walker.hpp"

#include <algorithm>

#include "base/sorting.hpp"

namespace jobcache {
namespace {

constexpr size_t kFirstPageOfJobs = 64;
constexpr size_t kLargestPageOfJobs = 2048;

// A job's size shows only once it is read, so each batch is sized by the one before. The ceiling
// bounds the surprise when huge jobs follow small ones.
constexpr size_t kFactsInBatch = 10'000;
constexpr size_t kMostJobsInBatch = 64;

}  // namespace

JobWalker::JobWalker(Storage& storage)
    : JobWalker([&storage](const ScanQuery& query) { return storage.scan(query); },
                [&storage](const ReadQuery& query) { return storage.read(query); }) {
  is_sorted_ = true;
}

bool JobWalker::for_each_page(JobRange range,
                              const std::function<bool(std::vector<Place>&)>& each) {
  const auto precedes = [&range](const Position& one, const Position& other) {
    return range.newest_first ? other < one : one < other;
  };
  for (size_t limit = kFirstPageOfJobs;; limit = std::min(2 * limit, kLargestPageOfJobs)) {
    std::vector<Place> places;
    for (const Space space : range.spaces) {
      Page page = scan_({space, range.newest_first, range.after, limit});
      partial_ |= page.partial;
      for (Position& at : page.jobs) {
        if (!range.last || !precedes(*range.last, at)) places.push_back({space, std::move(at)});
      }
    }
    if (places.empty()) return true;
    if (range.spaces.size() > 1) std::ranges::sort(places, precedes, &Place::position);
    const bool is_last = places.size() < limit;
    if (!is_last) places.resize(limit);
    range.after = places.back().position;
    if (!each(places)) return false;
    if (is_last) return true;
  }
}

bool JobWalker::for_each_job(std::span<const Place> places, const EachJob& each) {
  while (!places.empty()) {
    const auto batch = places.first(std::min(batch_, places.size()));
    places = places.subspan(batch.size());
    const std::vector<Fact> facts = read(batch, kAllKinds);
    batch_ = std::clamp<size_t>(batch.size() * kFactsInBatch / (facts.size() + 1), 1,
                                std::min(2 * batch_, kMostJobsInBatch));
    for (const Place& place : batch) {
      if (!each(place, facts_of(facts, place))) return false;
    }
  }
  return true;
}

bool JobWalker::for_each_job(const JobRange& range, const EachJob& each) {
  return for_each_page(range, [&](std::vector<Place>& page) { return for_each_job(page, each); });
}

std::vector<Fact> JobWalker::read(std::span<const Place> places, Kinds wanted) {
  std::vector<Fact> all;
  for (const Space space : kSpaces) {
    std::vector<std::string> jobs;
    for (const Place& place : places) {
      if (place.space == space) jobs.push_back(place.position.job);
    }
    if (jobs.empty()) continue;
    sort_distinct(jobs);  // A job whose start moved can be listed twice.
    Facts found = read_({space, jobs, wanted});
    partial_ |= found.partial;
    if (!is_sorted_) std::ranges::sort(found.facts, by_identity);
    if (all.empty()) all.swap(found.facts);
    std::ranges::move(found.facts, std::back_inserter(all));
  }
  return all;
}

std::span<const Fact> facts_of(std::span<const Fact> sorted, const Place& place) {
  const auto job = std::tie(place.space, place.position.job);
  const auto job_of = [](const Fact& fact) { return std::tie(fact.space, fact.job); };
  return {std::ranges::lower_bound(sorted, job, {}, job_of),
          std::ranges::upper_bound(sorted, job, {}, job_of)};
}

}  // namespace jobcache
