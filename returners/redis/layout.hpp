// The names of a store's keys and the form of their values. docs/backend-layouts.md describes them,
// and the scripts in schema/redis share them.
#pragma once

#include <cstdint>
#include <jobcache/plugin.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace jobcache::redis {

constexpr int64_t kFormat = 3;
// Six spread evenly over two, three or six primaries. Every index query pays for each of them.
constexpr size_t kShards = 6;
constexpr uint8_t kSpaces = 3;
constexpr uint8_t kKinds = 32;

size_t shard_of(std::string_view job);
// The cluster slot of all the shard's keys.
int slot_of(size_t shard);
// Whether the history index lists such facts.
inline bool is_listed(uint8_t space, uint8_t kind) {
  return space == JOBCACHE_SPACE_JOBS &&
         (kind == JOBCACHE_KIND_ROSTER || kind == JOBCACHE_KIND_RETURN);
}
// Those kinds, a byte each.
std::string listed_kinds(uint8_t space);

// Big-endian, so that bytes order as numbers do.
std::string encoded(uint64_t number, size_t size = 8);
uint64_t decoded(std::string_view bytes);
// A name fit for a message.
std::string printable(std::string_view name);

// The keys of one shard.
class Keys {
 public:
  Keys(std::string_view prefix, size_t shard);

  std::string marker() const { return stem_ + "format"; }
  std::string starts(uint8_t space) const { return plugin::concat(stem_, "starts:", space); }
  std::string history() const { return stem_ + "history"; }
  std::string feed() const { return stem_ + "feed"; }
  std::string spares() const { return stem_ + "spares"; }
  std::string erased() const { return stem_ + "erased"; }
  std::string erased(std::string_view field) const { return plugin::concat(erased(), ":", field); }
  std::string damaged(std::string_view token) const {
    return plugin::concat(stem_, "damaged:", token);
  }
  std::string job(uint8_t space, std::string_view job) const {
    return plugin::concat(stem_, "job:", space, ":", job);
  }
  std::string heads(uint8_t space, uint8_t kind, std::string_view job) const {
    return plugin::concat(stem_, "heads:", space, ":", kind, ":", job);
  }
  // The hash that holds a fact's head.
  std::string holder(uint8_t space, uint8_t kind, std::string_view key,
                     std::string_view name) const {
    return key.empty() ? job(space, name) : heads(space, kind, name);
  }
  const std::string& stem() const { return stem_; }

 private:
  std::string stem_;
};

// Fields of a job's hash.
constexpr std::string_view kRecordField = "job";
std::string payload_field(uint8_t kind, std::string_view key);
// The field of a fact's head in `Keys::holder`.
std::string head_field(uint8_t kind, std::string_view key);

// What a job's hash says of the job as a whole.
struct JobRecord {
  static std::optional<JobRecord> parse(std::string_view bytes);

  int64_t started;
  int64_t newest;  // No fact's time is greater; the fact that had it may have been replaced.
  uint64_t epoch;  // Changes when the job starts afresh or a fact with a key is replaced.
  uint32_t keyed_kinds;
  uint64_t puts;  // Grows with every put, and is never less than the number of facts.
};

// A head is all of a fact but its identity and payload. put.lua appends the put's number.
std::string head_of(const jobcache_fact& fact);
// Fills in `fact`, which then points into `head`. Returns the put's number; nothing if damaged.
std::optional<uint64_t> parse_head(std::string_view head, jobcache_fact& fact);
// From the rank and digest as they stand in a head.
jobcache_receipt receipt_of(int32_t verdict, std::string_view rank_and_digest);

// A member of the history index.
struct HistoryEntry {
  static std::optional<HistoryEntry> parse(std::string_view member);
  // What all members for that key start with.
  static std::string stem(uint8_t kind, std::string_view key);

  uint8_t kind;
  std::string_view key;
  int64_t time;
  std::string_view job;
};

}  // namespace jobcache::redis
