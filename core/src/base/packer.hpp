// Writes msgpack, each value in its shortest form.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace jobcache {

class Packer {
 public:
  Packer& nil();
  Packer& boolean(bool value);
  Packer& integer(int64_t value);
  Packer& unsigned_integer(uint64_t value);
  Packer& number(double value);            // Always 64 bits: 1.0 stays a float.
  Packer& seconds(int64_t microseconds);   // An integer where that is exact.
  Packer& string(std::string_view bytes);  // Unchecked.
  Packer& binary(std::string_view bytes);
  Packer& text(std::string_view bytes);  // A string if it is UTF-8, else binary.
  Packer& texts(std::span<const std::string> items);
  Packer& ext(int type, std::string_view bytes);
  Packer& array(size_t size);
  Packer& map(size_t size);
  Packer& raw(std::string_view msgpack);
  Packer& value(Value value) { return value ? raw(value.bytes()) : nil(); }

  const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// A map that counts its own entries:  MapPacker row;  row["jid"].text(jid);  row.take();
class MapPacker {
 public:
  // Each starts an entry; pack exactly one value into the result.
  Packer& operator[](std::string_view key) { return next().string(key); }
  Packer& numbered(int key) { return next().integer(key); }
  Packer& keyed(Value key) { return next().value(key); }

  size_t size() const { return size_; }
  std::string take();  // Leaves it empty, ready for another map.

 private:
  Packer& next() {
    ++size_;
    return entries_;
  }

  Packer entries_;
  size_t size_ = 0;
};

}  // namespace jobcache
