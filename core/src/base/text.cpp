#include "base/text.hpp"

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <numeric>
#include <optional>
#include <vector>

namespace jobcache {
namespace {

using Utf8 = boost::nowide::utf::utf_traits<char>;

constexpr char kDigits[] = "0123456789abcdef";

char32_t take_code(std::string_view& text) { return take_character(text).code; }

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
    const char32_t low = take_code(set);
    char32_t high = low;
    if (set.size() > 1 && set[0] == '-') {
      set.remove_prefix(1);
      high = take_code(set);
    }
    found = found || (low <= wanted && wanted <= high);
  }
  return found != negated;
}

bool take_match(std::string_view& glob, std::string_view& text) {
  const char32_t character = take_code(text);
  if (glob[0] == '[') {
    if (const auto held = take_set(glob, character)) return *held;
  }
  const char32_t pattern = take_code(glob);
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
      take_code(retry->second);
      std::tie(glob, text) = *retry;
    }
  }
  return glob.find_first_not_of('*') == std::string_view::npos;
}

bool any_glob_matches(std::span<const std::string> globs, std::string_view text) {
  return std::any_of(globs.begin(), globs.end(),
                     [&](const std::string& glob) { return glob_matches(glob, text); });
}

Character take_character(std::string_view& text) {
  const char* end = text.data();
  const char32_t code = Utf8::decode(end, text.data() + text.size());
  const bool well_formed = boost::nowide::utf::is_valid_codepoint(code);
  const std::string_view bytes = text.substr(0, well_formed ? end - text.data() : 1);
  text.remove_prefix(bytes.size());
  return {bytes, well_formed ? code : 0xDC00 + static_cast<uint8_t>(bytes[0]), well_formed};
}

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

bool is_utf8(std::string_view text) {
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    if (!boost::nowide::utf::is_valid_codepoint(Utf8::decode(at, end))) return false;
  }
  return true;
}

std::string cut_to_bytes(std::string_view text, size_t size) {
  if (text.size() <= size) return std::string(text);
  for (int i = 0; i < 3 && size > 0 && Utf8::is_trail(text[size]); ++i) --size;
  return concat(text.substr(0, size), "…");
}

std::string last_bytes(std::string_view text, size_t size) {
  if (text.size() <= size) return std::string(text);
  for (int i = 0; i < 3 && size > 0 && Utf8::is_trail(text[text.size() - size]); ++i) --size;
  return concat("…", text.substr(text.size() - size));
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto [bytes, code, well_formed] = take_character(text);
    if (well_formed && !steers_a_terminal(code)) {
      out += bytes;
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
