// Made-up facts, loads and returns. The same arguments always give the same bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "facts/fact.hpp"

namespace jobcache::conformance {

inline constexpr Time kNoon = 1'767'268'800 * kSecond;  // Of 1 January 2026.

// Numbers that are the same on every run and platform.
class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}
  uint64_t next();
  int64_t below(int64_t bound) { return static_cast<int64_t>(next() % bound); }

 private:
  uint64_t seed_;
};

std::string noise(uint64_t seed, size_t size);  // Does not compress.

// Names that mean something to a path, a query, a key pattern or a C string.
std::vector<std::string> awkward_names();

// "web00000", "web00001", ...
std::string numbered(std::string_view prefix, int64_t number);
std::vector<std::string> numbered_names(std::string_view prefix, int64_t count);

// A fact, by the fields in which it differs from the usual one.
struct Sample {
  Space space = Space::kJobs;
  Kind kind = Kind::kReturn;
  std::string job = "job";
  std::string key;
  int64_t rank = 0;
  std::string master = "m1";
  uint64_t digest = 0;
  Time time = kNoon;
  Time started = kNoon;
  size_t payload_size = 24;
  size_t summary_size = 8;

  Fact fact() const;
};

std::string a_load(std::string_view jid, std::string_view function = "test.ping");

// `value` is msgpack; without it the value is some text that depends on `jid` and `minion`.
std::string a_return(std::string_view jid, std::string_view minion, std::string_view value = {},
                     std::string_view stamp = "2026-01-01T12:00:00");

}  // namespace jobcache::conformance
