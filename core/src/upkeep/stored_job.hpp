// Reads jobs and groups of events as expiry and stats see them: whole, without payloads, and from
// the bare store. A store that is too full to take writes is held to be down, yet must be emptied.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "storage/storage.hpp"

namespace jobcache {

inline constexpr Space kExpiringSpaces[] = {Space::kJobs, Space::kEvents};

// Stands for what a backend spends on a fact beside its bytes: a row's header, index entries.
inline constexpr int64_t kFactAllowance = 128;

struct Place {
  Space space = Space::kJobs;
  Position position;
};

// A job, or one minute's events.
struct StoredJob {
  Place place;
  JobRecord record;        // From its intact facts.
  bool understood = true;  // False if only a later release can read it.
  bool is_job = false;     // Not events, nor a jid that is merely reserved.
  int64_t facts = 0;       // Damaged ones too.
  int64_t events = 0;
  Time newest = 0;  // The greatest time in any fact, even a damaged one.

  int64_t size() const { return record.stored_size + facts * kFactAllowance; }
};

// One job's part of facts that are of one space and sorted by identity.
std::span<const Fact> facts_of(std::span<const Fact> sorted, const std::string& job);

class StoredJobReader {
 public:
  static constexpr size_t kPage = 256;

  explicit StoredJobReader(Storage& storage) : storage_(storage) {}

  // The next page of `spaces`, merged in order of start. Shorter than kPage only at the end.
  std::vector<Place> page(std::span<const Space> spaces, const Position& after,
                          bool newest_first = false);

  // The intact facts of some kinds, sorted by identity. `places` are all of one space.
  std::vector<Fact> facts(std::span<const Place> places, Kinds wanted);

  // Gives each of `places` in turn, holding only a few at a time. Returns false once `each` has.
  bool for_each(std::span<const Place> places, const std::function<bool(const StoredJob&)>& each);

  // The same for all that follows `cursor`, which moves along.
  bool walk(Position& cursor, bool newest_first, const std::function<bool(const StoredJob&)>& each);

 private:
  std::vector<Fact> read(std::span<const Place> places, Space space, Kinds wanted);

  Storage& storage_;
  size_t batch_ = 2;
};

}  // namespace jobcache
