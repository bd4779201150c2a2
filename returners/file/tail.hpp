// The index of the end of the log, which no run covers yet. Each process keeps its own, in memory.
#pragma once

#include <memory_resource>

#include "run.hpp"

namespace jobcache::file {

class Tail {
 public:
  explicit Tail(Position from) : from_(from), to_(from) {}

  Position from() const { return from_; }
  Position to() const { return to_; }
  size_t records() const { return records_; }
  const Garbage& garbage() const { return garbage_; }

  // Takes in the next `size` bytes of the log, which lie in the segment that begins at `segment`.
  void add(const Record& record, uint64_t size, Position segment);
  void skip(uint64_t size, Position segment);
  // Notes that nothing is known of the next `size` bytes; see Keys::gap.
  void add_gap(uint64_t size, int64_t time);
  int64_t last_time() const { return last_time_; }  // Of the last fact; 0 if there is none.

  // `hash` is the key's checksum.
  const Entry* find(std::string_view key, uint64_t hash) const;
  // Over one section. It lasts until the next `add`.
  std::unique_ptr<Cursor> cursor(uint8_t section);
  // The same entries as a run in memory.
  std::shared_ptr<Run> to_run();

 private:
  struct Item {
    std::string_view key;
    uint64_t hash;
    Entry entry;
  };
  // Writers only look keys up, so the sorting waits until someone needs it.
  struct Section {
    std::vector<const Item*> items;
    size_t sorted = 0;
  };
  class SectionCursor;

  // Adds it if it is missing.
  Item& item(std::string_view key);
  // For a key that is new. `find` will not see it.
  Item& append(std::string_view key, uint64_t hash);
  size_t slot_of(std::string_view key, uint64_t hash) const;
  const std::vector<const Item*>& sorted(uint8_t section);

  Position from_;
  Position to_;
  size_t records_ = 0;
  int64_t last_time_ = 0;
  Garbage garbage_;
  std::pmr::monotonic_buffer_resource arena_;
  std::array<Section, kSections> sections_;
  std::vector<Item*> slots_ = std::vector<Item*>(256);  // Open addressing; at most half full.
  size_t slots_used_ = 0;
  // Those of the last record, which the next one is likely to share.
  Item* job_ = nullptr;
  Item* start_ = nullptr;
  Keys keys_;
};

}  // namespace jobcache::file
