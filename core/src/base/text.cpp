#include "base/text.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

namespace jobcache {
namespace {

constexpr char kDigits[] = "0123456789abcdef";

// Takes one character off `text`. A byte that is not UTF-8 is a character of its own, numbered
// among the surrogates as Python does.
char32_t take_character(std::string_view& text) {
  const size_t size = utf8_size(text);
  char32_t code = static_cast<uint8_t>(text[0]);
  if (size == 0) code += 0xDC00;
  if (size > 1) code &= 0xFFU >> (size + 1);
  for (size_t i = 1; i < size; ++i) code = code << 6 | (text[i] & 0x3F);
  text.remove_prefix(std::max<size_t>(size, 1));
  return code;
}

// Takes a [set] off `glob` and says whether it holds `wanted`. Nothing if it is never closed.
std::optional<bool> take_set(std::string_view& glob, char32_t wanted) {
  const bool negated = glob.substr(1).starts_with('!');
  const size_t first = negated ? 2 : 1;
  const size_t end = glob.find(']', first + 1);
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view set = glob.substr(first, end - first);
  glob.remove_prefix(end + 1);
  bool found = false;
  while (!set.empty()) {
    const char32_t low = take_character(set);
    char32_t high = low;
    if (set.size() > 1 && set[0] == '-') {
      set.remove_prefix(1);
      high = take_character(set);
    }
    found = found || (low <= wanted && wanted <= high);
  }
  return found != negated;
}

bool take_match(std::string_view& glob, std::string_view& text) {
  const char32_t character = take_character(text);
  if (glob[0] == '[') {
    if (const auto held = take_set(glob, character)) return *held;
  }
  const char32_t pattern = take_character(glob);
  return pattern == '?' || pattern == character;
}

bool steers_a_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

bool glob_matches(std::string_view glob, std::string_view text) {
  // On a mismatch only the last star needs to take one more character.
  std::optional<std::pair<std::string_view, std::string_view>> retry;
  while (!text.empty()) {
    if (glob.starts_with('*')) {
      glob.remove_prefix(1);
      retry = {glob, text};
    } else if (glob.empty() || !take_match(glob, text)) {
      if (!retry) return false;
      take_character(retry->second);
      std::tie(glob, text) = *retry;
    }
  }
  return glob.find_first_not_of('*') == std::string_view::npos;
}

bool any_glob_matches(std::span<const std::string> globs, std::string_view text) {
  return std::any_of(globs.begin(), globs.end(),
                     [&](const std::string& glob) { return glob_matches(glob, text); });
}

size_t utf8_size(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < size) return 0;
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
  }
  const auto second = static_cast<uint8_t>(text[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool no_character = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || no_character ? 0 : size;
}

bool is_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const size_t size = (text[at] & 0x80) == 0 ? 1 : utf8_size(text.substr(at));
    if (size == 0) return false;
    at += size;
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    const bool well_formed = utf8_size(text) > 0;
    const char32_t code = take_character(text);
    if (well_formed && !steers_a_terminal(code)) {
      out += before.substr(0, before.size() - text.size());
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else {
      out +=
          well_formed && code > 0x7F ? "\\u" + hex(code).substr(12) : "\\x" + hex(code).substr(14);
    }
  }
  return out;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kShown = 80;
  return concat("'", printable(text.substr(0, kShown)), text.size() > kShown ? "...'" : "'");
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string hex(uint64_t number) {
  std::string out(16, '0');
  for (size_t i = out.size(); number != 0; number >>= 4) out[--i] = kDigits[number & 15];
  return out;
}

std::string suggestion(std::string_view wrong, std::span<const std::string_view> known) {
  std::string best;
  size_t bound = wrong.size() / 3 + 2;
  for (const std::string_view name : known) {
    const size_t distance = edit_distance(wrong, name);
    if (distance >= bound) continue;
    bound = distance;
    best = concat("; did you mean '", name, "'?");
  }
  return best;
}

}  // namespace jobcache
