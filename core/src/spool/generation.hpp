// One file of a queue: a log of facts that grows until it is sealed. It is little-endian.
//
// At 0 is a checksummed header: where the acknowledged records end, how far they are shipped, and
// whether it is sealed. At 1,024 is the steady time at which a shipper last took it up. At 4,096 is
// a Bloom filter of its jids, so that a read skips most generations. From 69,632 on are the
// records: a fact's numbers, its names and summary under a checksum that is seeded with the
// record's offset, and its sealed payload. A writer moves the header's end last, so a kill leaves
// no half write; after damage a reader looks for the next sound record.
#pragma once

#include <functional>
#include <jobcache/files.hpp>
#include <optional>
#include <span>
#include <string>

#include "facts/fact.hpp"

namespace jobcache {

// A fact in a generation. Its payload stays on disk until read_payload().
struct Record {
  Fact fact;
  int64_t offset = 0;
  int64_t end = 0;
  int64_t payload_size = 0;
  bool taken_over = false;    // From a side store: the mirrors have been told of it already.
  bool outcome_only = false;  // It stands in for a return that came near the queue's cap.
};

// Any number of processes append and read, and any may die at any instant; one at a time ships.
// Shipping only overwrites bytes, so it goes on when the disk is full. Throws plugin::Failure.
class Generation {
 public:
  struct Header {
    uint64_t checksum = 0;
    Time created = 0;
    Time oldest = INT64_MAX;  // The least and the greatest time of its facts.
    Time newest = 0;
    int64_t end = 0;      // What lies beyond it was never acknowledged.
    int64_t shipped = 0;  // Up to here in this pass.
    uint32_t pass = 0;    // Records that were held get another.
    uint8_t sealed = 0;
    uint8_t holds = 0;    // Some record waits for the next pass.
    uint8_t damaged = 0;  // Then the file is kept after shipping.
    uint8_t unused = 0;
  };

  struct Entry {
    const Fact* fact = nullptr;
    bool outcome_only = false;
  };

  // Empty if it has been shipped and removed meanwhile. `flags` are those of open(2).
  static std::optional<Generation> open(const plugin::Folder& folder, const std::string& name,
                                        int flags);

  const std::string& name() const { return name_; }
  const Header& header() const { return header_; }  // As last read.
  int64_t bytes() const;                            // Of the records that the header covers.
  static int64_t bytes_in_file(int64_t file_size);
  static int64_t bytes_of(const Fact& fact);

  // Whether its path still leads to it, which ends when a folder above is moved or removed.
  bool is_in_place() const;

  // Keeps other writers out, and reads the header. Empty if a stopped process holds the lock.
  std::optional<plugin::ByteLock> lock_for_writing();
  // These two need that lock.
  void append(std::span<const Entry> entries, bool taken_over);
  void seal();
  void sync() const;

  // False only if it has no fact of any of these jobs. Reads no record.
  bool may_hold(std::span<const std::string> jobs) const;

  // Gives the records that wait, from the offset `from` on, until `each` returns false. Passes over
  // damage, and notes it in the header.
  void for_each(int64_t from, const std::function<bool(Record&)>& each);
  void for_each_even_shipped(const std::function<bool(Record&)>& each);
  void read_payload(Record& record) const;

  // Keeps other shippers out, and seals it. Empty if another has it, or has removed it.
  std::optional<plugin::ByteLock> lock_for_shipping(Duration patience = 0);
  // In place of that lock, where a stopped process has been in its way for `lease`.
  bool borrow(Duration lease);
  // The rest need that lock. All but erase() will do with a borrowed generation.
  void erase(const Record& record);  // Overwrites it.
  void hold(const Record& record);   // For the next pass.
  void note_damage() { header_.damaged = 1; }
  void note_shipped(int64_t offset);
  bool begin_next_pass();  // False if nothing was held.

 private:
  Generation(plugin::Fd file, std::string name, std::string path);

  void walk(int64_t from, bool even_shipped, const std::function<bool(Record&)>& each);
  void read_header();
  void write_header();
  size_t read_at(int64_t offset, void* to, size_t size) const;
  void write_at(int64_t offset, std::string_view bytes) const;
  void add_to_filter(std::string_view job) const;

  plugin::Fd file_;
  std::string name_;
  std::string path_;
  std::pair<dev_t, ino_t> inode_;
  Header header_;
  bool header_is_lost_ = false;
  bool may_write_ = true;  // False while a stopped writer may yet move the end.
};

// The record's fact with its payload. If that is damaged, which is noted, its stand-in if it has
// one.
std::optional<Fact> read_intact(Generation& generation, Record record);

}  // namespace jobcache
