#include "block.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace jobcache::file {

void BlockWriter::add(std::string_view key, const Entry& entry) {
  const size_t most = std::min(key.size(), last_key_.size());
  size_t shared = 0;
  while (shared + 8 <= most && std::memcmp(&key[shared], &last_key_[shared], 8) == 0) shared += 8;
  while (shared < most && key[shared] == last_key_[shared]) ++shared;
  put_numbers(bytes_, difference(entry.at, last_entry_.at),
              difference(entry.extent, last_entry_.extent),
              difference(entry.time, last_entry_.time), shared, key.size() - shared);
  bytes_ += key.substr(shared);
  last_key_ = key;
  last_entry_ = entry;
  ++count_;
}

void BlockWriter::clear() {
  bytes_.clear();
  last_key_.clear();
  last_entry_ = {};
  count_ = 0;
}

bool Block::parse(std::string_view bytes) {
  items_.clear();
  Item item{};
  Decoder in(bytes);
  while (!in.done()) {
    item.entry.at = in.difference(item.entry.at);
    item.entry.extent = in.difference(item.entry.extent);
    item.entry.time = static_cast<int64_t>(in.difference(item.entry.time));
    const uint64_t shared = in.number();
    const std::string_view rest = in.text();
    if (shared > item.key_size || rest.empty()) return false;
    if (shared < item.key_size && key_of(item).substr(shared, 1) >= rest.substr(0, 1)) return false;
    const uint32_t last_offset = std::exchange(item.key_offset, item.key_offset + item.key_size);
    item.key_size = static_cast<uint32_t>(shared + rest.size());
    if (const size_t end = item.key_offset + item.key_size; end > keys_.size()) {
      keys_.resize(std::max(end, bytes.size()) * 2);
    }
    std::memcpy(&keys_[item.key_offset], &keys_[last_offset], shared);
    std::memcpy(&keys_[item.key_offset + shared], rest.data(), rest.size());
    items_.push_back(item);
  }
  return in.ok();
}

ptrdiff_t Block::lower_bound(std::string_view key) const {
  const auto before = [this, key](const Item& item) { return key_of(item) < key; };
  return std::partition_point(items_.begin(), items_.end(), before) - items_.begin();
}

namespace filter {
namespace {

constexpr int kProbes = 7;

// The `probe`th of a key's bits within its line.
unsigned bit_of(uint64_t hash, int probe) {
  return (hash * 0x9e3779b97f4a7c15U) >> (1 + 9 * probe) & (kLineSize * 8 - 1);
}

}  // namespace

void add(char* line, uint64_t hash) {
  for (int probe = 0; probe < kProbes; ++probe) {
    const unsigned bit = bit_of(hash, probe);
    line[bit / 8] = static_cast<char>(line[bit / 8] | 1 << bit % 8);
  }
}

bool may_hold(const char* line, uint64_t hash) {
  for (int probe = 0; probe < kProbes; ++probe) {
    const unsigned bit = bit_of(hash, probe);
    if ((line[bit / 8] & 1 << bit % 8) == 0) return false;
  }
  return true;
}

}  // namespace filter
}  // namespace jobcache::file
