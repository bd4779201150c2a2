// How a promise fails: by throwing what was expected and what came.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace jobcache::conformance {

class Breach : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The promise is about something that this plugin does not offer. The message says what.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Lines = std::vector<std::string>;

// Three lines: what was looked at, what was expected, and what came.
std::string contrast(std::string_view what, std::string_view expected, std::string_view came);

// Any bytes in a few readable characters, which differ if the bytes do.
std::string shown(std::string_view bytes);
std::string fingerprint(std::string_view bytes);

void expect(bool holds, std::string_view what, std::string_view expected, std::string_view came);
void expect_number(std::string_view what, int64_t expected, int64_t came);
void expect_bytes(std::string_view what, std::string_view expected, std::string_view came);
void expect_in_order(std::string_view what, const Lines& expected, const Lines& came);
void expect_in_any_order(std::string_view what, Lines expected, Lines came);

}  // namespace jobcache::conformance
