#include "config/setting.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache {

Error Setting::wrong(std::string_view expected) const {
  const std::string given = value.is_text() ? std::string(value.text()) : to_json(value);
  // Only a single URL can be shown safely.
  const bool may_hold_secret =
      !value.is_text() &&
      (given.find_first_of("@=") != std::string::npos || given.find("://") != std::string::npos);
  const bool shown = value && !may_hold_secret && !value.is(Value::Type::kMap);
  return {Error::kInvalid, concat(name, " must be ", expected,
                                  shown ? concat(", not ", in_quotes(shown_url(given))) : "")};
}

std::string Setting::text() const {
  if (!value.is_text() || value.text().empty() || value.text().find('\0') != std::string::npos) {
    throw wrong("text");
  }
  return std::string(value.text());
}

std::vector<std::string> Setting::texts() const {
  if (!value.is(Value::Type::kArray)) {
    if (!value.is_text()) throw wrong("text, or a list of texts");
    return {text()};
  }
  std::vector<std::string> all;
  for (const Value item : value.items()) {
    all.push_back(Setting{concat("each item of ", name), item}.text());
  }
  return all;
}

std::string Setting::absolute_path() const {
  if (!value.text().starts_with('/')) throw wrong("an absolute path");
  return text();
}

bool Setting::flag() const {
  if (const auto number = value.number()) return *number != 0;
  if (!value.boolean()) throw wrong("True or False");
  return *value.boolean();
}

size_t Setting::choice(std::initializer_list<std::string_view> words) const {
  const auto* found = std::ranges::find(words, value.text());
  if (found != words.end()) return found - words.begin();
  throw wrong(join(std::vector<std::string>(words.begin(), words.end()), " or "));
}

int64_t Setting::integer(int64_t least, int64_t most) const {
  const int64_t number = value.integer_or(least - 1);
  if (number < least || number > most) throw wrong(concat("a number from ", least, " to ", most));
  return number;
}

int64_t Setting::size() const {
  if (const auto bytes = parse_size(text_or_json(value))) return *bytes;
  throw wrong("a size such as 500MB or 10GiB");
}

Duration Setting::duration() const {
  if (const auto span = parse_duration(text_or_json(value)); span > 0) return *span;
  throw wrong("a duration such as 2s, 5m or 1h");
}

Duration Setting::retention() const {
  if (value.text() == "forever" || value.text() == "for ever") return kForever;
  if (const auto span = parse_duration(text_or_json(value))) return *span;
  throw wrong("a duration such as 5m, 12h or 30d, or forever");
}

}  // namespace jobcache
