#include "conformance/expect.hpp"

#include <algorithm>
#include <iterator>

#include "base/hash.hpp"

namespace jobcache::conformance {
namespace {

std::string first_of(const Lines& lines) {
  if (lines.empty()) return "nothing";
  const std::string first = printable(lines.front());
  return lines.size() == 1 ? first : concat(first, " (and ", lines.size() - 1, " more)");
}

Lines without(const Lines& all, const Lines& some) {
  Lines rest;
  std::set_difference(all.begin(), all.end(), some.begin(), some.end(), std::back_inserter(rest));
  return rest;
}

}  // namespace

std::string contrast(std::string_view what, std::string_view expected, std::string_view came) {
  return concat(what, "\n  expected: ", expected, "\n  came:     ", came);
}

std::string fingerprint(std::string_view bytes) {
  return bytes.empty() ? "empty" : concat(bytes.size(), "B#", hex(hash(bytes)).substr(0, 8));
}

std::string shown(std::string_view bytes) {
  constexpr size_t kMost = 32;
  const std::string start = concat("'", printable(bytes.substr(0, kMost)), "'");
  return bytes.size() <= kMost ? start : concat(start, "...", fingerprint(bytes));
}

void expect(bool holds, std::string_view what, std::string_view expected, std::string_view came) {
  if (!holds) throw Breach(contrast(what, expected, came));
}

void expect_number(std::string_view what, int64_t expected, int64_t came) {
  if (expected != came) throw Breach(contrast(what, concat(expected), concat(came)));
}

void expect_bytes(std::string_view what, std::string_view expected, std::string_view came) {
  if (expected != came) throw Breach(contrast(what, shown(expected), shown(came)));
}

void expect_in_order(std::string_view what, const Lines& expected, const Lines& came) {
  if (expected == came) return;
  const auto [want, got] =
      std::mismatch(expected.begin(), expected.end(), came.begin(), came.end());
  throw Breach(contrast(concat(what, ", item ", want - expected.begin() + 1),
                        want == expected.end() ? "no more" : printable(*want),
                        got == came.end() ? "no more" : printable(*got)));
}

void expect_in_any_order(std::string_view what, Lines expected, Lines came) {
  std::sort(expected.begin(), expected.end());
  std::sort(came.begin(), came.end());
  if (expected == came) return;
  throw Breach(contrast(concat(what, ", where it differs"), first_of(without(expected, came)),
                        first_of(without(came, expected))));
}

}  // namespace jobcache::conformance
