// The one way through a store's jobs: a page of positions at a time, and their facts a few jobs at
// a time, so that memory does not grow with the store.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

struct Place {
  Space space = Space::kJobs;
  Position position;
};

struct JobRange {
  std::vector<Space> spaces = {Space::kJobs};  // Merged in order of start.
  bool newest_first = false;
  Position after = Position::oldest();  // Give Position::newest() with newest_first.
  std::optional<Position> last;         // Nothing beyond it is given.
};

// For one thread. A callback returns false to stop, and the walk then returns false too.
class JobWalker {
 public:
  using Scan = std::function<Page(const ScanQuery&)>;
  using Read = std::function<Facts(const ReadQuery&)>;
  using EachJob = std::function<bool(const Place&, std::span<const Fact>)>;

  explicit JobWalker(Storage& storage);  // As readers see it: with the spool, less what is damaged.
  JobWalker(Scan scan, Read read) : scan_(std::move(scan)), read_(std::move(read)) {}

  // Pages are never empty. They start small and grow.
  bool for_each_page(JobRange range, const std::function<bool(std::vector<Place>&)>& each);

  // Gives each job's facts, without payloads; none if it has been erased meanwhile.
  bool for_each_job(std::span<const Place> places, const EachJob& each);
  bool for_each_job(const JobRange& range, const EachJob& each);

  // The facts of some kinds, in one read for each space. Sorted by identity, without payloads.
  std::vector<Fact> read(std::span<const Place> places, Kinds wanted);

  bool partial() const { return partial_; }  // Some of it came from the spool alone.

 private:
  Scan scan_;
  Read read_;
  size_t batch_ = 4;
  bool is_sorted_ = false;  // What read_ gives.
  bool partial_ = false;
};

// One job's part of facts that are sorted by identity.
std::span<const Fact> facts_of(std::span<const Fact> sorted, const Place& place);

}  // namespace jobcache
