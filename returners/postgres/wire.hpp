// Values in PostgreSQL's binary format.
#pragma once

#include <libpq-fe.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace jobcache::postgres {

// The ids of built-in types, which never change.
template <class Value>
constexpr Oid type_of() {
  if constexpr (std::is_same_v<Value, std::string_view>) return 17;  // bytea
  if constexpr (std::is_same_v<Value, int64_t>) return 20;           // bigint
  if constexpr (std::is_same_v<Value, int16_t>) return 21;           // smallint
}

template <class Integer>
std::string big_endian(Integer value) {
  std::string out(sizeof value, '\0');
  auto bits = static_cast<uint64_t>(value);
  for (size_t i = sizeof value; i-- > 0; bits >>= 8) out[i] = static_cast<char>(bits);
  return out;
}

// Builds a one-dimensional array, of plain values or of records.
class Array {
 public:
  Array(Oid element_type, size_t count) {
    // Dimensions, flags, the elements' type, their count, the first one's index.
    for (const uint32_t word : {1U, 0U, element_type, static_cast<uint32_t>(count), 1U})
      add32(word);
  }

  void add(std::string_view bytes) {
    add32(bytes.size());
    bytes_ += bytes;
  }

  void begin_record() {
    record_ = bytes_.size();
    fields_ = 0;
    bytes_.append(8, '\0');
  }

  // NULL unless `present`.
  template <class Value>
  void field(Value value, bool present = true) {
    ++fields_;
    add32(type_of<Value>());
    if (!present) return add32(UINT32_MAX);
    if constexpr (std::is_integral_v<Value>) {
      add(big_endian(value));
    } else {
      add(value);
    }
  }

  void end_record() {
    const auto size = static_cast<uint32_t>(bytes_.size() - record_ - 4);
    bytes_.replace(record_, 8, big_endian(size) + big_endian(fields_));
  }

  std::string_view bytes() const { return bytes_; }

 private:
  void add32(size_t word) { bytes_ += big_endian(static_cast<uint32_t>(word)); }

  std::string bytes_;
  size_t record_ = 0;
  uint32_t fields_ = 0;
};

// One row of a result. NULL reads as empty or 0.
class Row {
 public:
  Row(const PGresult* result, int row) : result_(result), row_(row) {}

  std::string_view bytes(int column) const {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

  // A bigint, or a narrower integer or a boolean that is not negative.
  int64_t integer(int column) const {
    uint64_t bits = 0;
    for (const char byte : bytes(column)) bits = bits << 8 | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(bits);
  }

 private:
  const PGresult* result_;
  int row_;
};

}  // namespace jobcache::postgres
