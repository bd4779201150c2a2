// libyaml leaves every scalar as text. These are the types of YAML 1.1 (yaml.org/type).
#include <re2/re2.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <initializer_list>

#include "base/packer.hpp"
#include "base/text.hpp"
#include "config/salt_yaml.hpp"

namespace jobcache::cli {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

// Also in base 60: 1:30 is 90.
double magnitude(const std::string& digits) {
  double number = 0;
  for (const std::string_view part : split(digits, ':')) {
    number = number * 60 + std::strtod(std::string(part).c_str(), nullptr);
  }
  return number;
}

// Nothing if it overflows.
std::optional<int64_t> whole_magnitude(const std::string& digits, bool has_sign) {
  int base = 10;
  if (digits.starts_with("0x")) base = 16;
  if (digits.starts_with("0b")) base = 2;
  const size_t prefix = base == 10 ? 0 : 2;
  // Salt drops leading zeros, but overlooks those behind a sign.
  if (base == 10 && has_sign && digits.starts_with('0')) base = 8;
  int64_t number = 0;
  for (const std::string_view part : split(std::string_view(digits).substr(prefix), ':')) {
    errno = 0;
    const int64_t value = std::strtoll(std::string(part).c_str(), nullptr, base);
    if (errno != 0 || __builtin_mul_overflow(number, 60, &number) ||
        __builtin_add_overflow(number, value, &number)) {
      return std::nullopt;
    }
  }
  return number;
}

// False if `text` is no number.
bool pack_number(const std::string& text, Packer& packer) {
  if (text.find_first_of("+-.0123456789") != 0) return false;
  static const RE2 integer("[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)");
  static const RE2 real(
      "(([-+]?[0-9][0-9_]*\\.|\\.[0-9])[0-9_]*([eE][-+][0-9]+)?"
      "|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\\.[0-9_]*)");
  const bool has_sign = text[0] == '-' || text[0] == '+';
  const int sign = text[0] == '-' ? -1 : 1;
  std::string digits = text.substr(has_sign ? 1 : 0);
  if (is_one_of(digits, {".inf", ".Inf", ".INF"})) {
    packer.number(sign * HUGE_VAL);
    return true;
  }
  std::erase(digits, '_');
  if (RE2::FullMatch(text, integer)) {
    const auto number = whole_magnitude(digits, has_sign);
    if (number) packer.integer(sign * *number);
    return number.has_value();
  }
  if (!RE2::FullMatch(text, real)) return false;
  packer.number(sign * magnitude(digits));
  return true;
}

}  // namespace

std::string plain_scalar(const std::string& text) {
  Packer packer;
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) {
    packer.nil();
  } else if (is_one_of(text, {"yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) {
    packer.boolean(true);
  } else if (is_one_of(text, {"no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) {
    packer.boolean(false);
  } else if (is_one_of(text, {".nan", ".NaN", ".NAN"})) {
    packer.number(NAN);
  } else if (!pack_number(text, packer)) {
    packer.text(text);
  }
  return packer.take();
}

}  // namespace jobcache::cli
