// The two kinds of page in an index run: sorted entries, and the lines of a Bloom filter.
#pragma once

#include <vector>

#include "keys.hpp"

namespace jobcache::file {

// Encodes ascending keys and their entries, each against the one before.
class BlockWriter {
 public:
  void add(std::string_view key, const Entry& entry);
  void clear();

  // Never with one entry, however long its key, or a tree would not narrow towards its root.
  bool full() const { return bytes_.size() >= kBlockSize && count_ > 1; }
  size_t count() const { return count_; }
  std::string_view bytes() const { return bytes_; }
  std::string_view last_key() const { return last_key_; }

 private:
  static constexpr size_t kBlockSize = 2048;

  std::string bytes_;
  std::string last_key_;
  Entry last_entry_;
  size_t count_ = 0;
};

class Block {
 public:
  // Replaces the contents. False unless `bytes` are as BlockWriter makes them.
  bool parse(std::string_view bytes);

  ptrdiff_t size() const { return std::ssize(items_); }
  std::string_view key(ptrdiff_t index) const { return key_of(items_[index]); }
  const Entry& entry(ptrdiff_t index) const { return items_[index].entry; }
  ptrdiff_t lower_bound(std::string_view key) const;

 private:
  struct Item {
    uint32_t key_offset;
    uint32_t key_size;
    Entry entry;
  };

  std::string_view key_of(const Item& item) const {
    return {keys_.data() + item.key_offset, item.key_size};
  }

  std::string keys_;
  std::vector<Item> items_;
};

// All of a key's bits lie in one line, so a lookup reads one page.
namespace filter {

inline constexpr size_t kLineSize = 64;
inline constexpr size_t kPageSize = 64 * kLineSize;

inline uint64_t size_for(uint64_t keys) { return (keys * 12 / 8 / kLineSize + 1) * kLineSize; }

// The offset of the line for a key with this checksum.
inline uint64_t line_of(uint64_t hash, uint64_t size) {
  return ((hash >> 32) * (size / kLineSize) >> 32) * kLineSize;
}

void add(char* line, uint64_t hash);
bool may_hold(const char* line, uint64_t hash);

}  // namespace filter
}  // namespace jobcache::file
