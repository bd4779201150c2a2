#include "base/packer.hpp"

#include <algorithm>
#include <bit>
#include <msgpack/pack.hpp>

#include "base/text.hpp"

namespace jobcache {
namespace {

struct Appender {
  std::string& bytes;
  void write(const char* data, size_t size) {
    if (size == 1) {
      bytes.push_back(*data);
    } else {
      bytes.append(data, size);
    }
  }
};

class Encoder {
 public:
  explicit Encoder(std::string& bytes) : appender_{bytes} {}
  msgpack::packer<Appender>* operator->() { return &packer_; }

 private:
  Appender appender_;
  msgpack::packer<Appender> packer_{appender_};
};

uint32_t size32(size_t size) {
  if (size > UINT32_MAX) throw std::length_error("a value is too large for msgpack");
  return static_cast<uint32_t>(size);
}

}  // namespace

Packer& Packer::nil() {
  bytes_.push_back('\xc0');
  return *this;
}

Packer& Packer::boolean(bool value) {
  bytes_.push_back(value ? '\xc3' : '\xc2');
  return *this;
}

Packer& Packer::integer(int64_t value) {
  Encoder(bytes_)->pack_int64(value);
  return *this;
}

Packer& Packer::unsigned_integer(uint64_t value) {
  Encoder(bytes_)->pack_uint64(value);
  return *this;
}

// msgpack-cxx would write a whole float as an integer.
Packer& Packer::number(double value) {
  bytes_ += '\xcb';
  const auto bits = std::bit_cast<uint64_t>(value);
  for (int shift = 56; shift >= 0; shift -= 8) bytes_ += static_cast<char>(bits >> shift);
  return *this;
}

Packer& Packer::seconds(int64_t microseconds) {
  if (microseconds % 1'000'000 == 0) return integer(microseconds / 1'000'000);
  return number(static_cast<double>(microseconds) / 1e6);
}

Packer& Packer::string(std::string_view bytes) {
  Encoder(bytes_)->pack_str(size32(bytes.size()));
  return raw(bytes);
}

Packer& Packer::binary(std::string_view bytes) {
  Encoder(bytes_)->pack_bin(size32(bytes.size()));
  return raw(bytes);
}

Packer& Packer::text(std::string_view bytes) {
  return is_utf8(bytes) ? string(bytes) : binary(bytes);
}

Packer& Packer::texts(std::span<const std::string> items) {
  array(items.size());
  for (const std::string& item : items) text(item);
  return *this;
}

Packer& Packer::ext(int type, std::string_view bytes) {
  Encoder(bytes_)->pack_ext(size32(bytes.size()), static_cast<int8_t>(type));
  return raw(bytes);
}

Packer& Packer::array(size_t size) {
  Encoder(bytes_)->pack_array(size32(size));
  return *this;
}

Packer& Packer::map(size_t size) {
  Encoder(bytes_)->pack_map(size32(size));
  return *this;
}

Packer& Packer::raw(std::string_view msgpack) {
  // Left to itself, a string would move four times on its way to this size.
  constexpr size_t kUsualSize = 200;
  if (bytes_.size() + msgpack.size() > bytes_.capacity()) {
    bytes_.reserve(std::max(bytes_.size() + msgpack.size(), kUsualSize));
  }
  bytes_ += msgpack;
  return *this;
}

std::string MapPacker::take() {
  std::string bytes = std::exchange(entries_, {}).take();
  bytes.insert(0, Packer().map(std::exchange(size_, 0)).bytes());
  return bytes;
}

}  // namespace jobcache
