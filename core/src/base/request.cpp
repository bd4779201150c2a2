#include "base/request.hpp"

#include <strings.h>

#include <algorithm>
#include <charconv>

#include "base/json.hpp"
#include "base/secret_url.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache {
namespace {

bool is_word(Value value) { return value.is_text() || value.is(Value::Type::kInt); }

}  // namespace

std::string command_spelling(const Parameter& parameter) {
  if (parameter.use != Parameter::kOption) return parameter.placeholder;
  std::string option = "--" + parameter.name;
  std::ranges::replace(option, '_', '-');
  return option;
}

Request::Request(const std::vector<Parameter>& parameters, Value arguments, Time now,
                 Spelling spelling)
    : parameters_(parameters), arguments_(arguments), now_(now), spelling_(spelling) {
  if (arguments && !arguments.is(Value::Type::kMap) && !arguments.is(Value::Type::kNil)) {
    throw Error(Error::kInvalid, "the request must be a map of arguments");
  }
  for (const auto& entry : arguments.entries()) parameter(text_or_json(entry.first));
  for (const auto& [name, type, placeholder, help, use] : parameters) {
    if (use == Parameter::kRequired && !(*this)[name]) {
      throw Error(Error::kInvalid, concat(spelt(name), " is required"));
    }
    if (type == Parameter::kFlag) flag(name);
    if (type == Parameter::kText) text(name);
    if (type == Parameter::kTexts || type == Parameter::kNames) texts(name);
    if (type == Parameter::kPairs) pairs(name);
    if (type == Parameter::kCount) count(name);
    if (type == Parameter::kDuration || type == Parameter::kRetention) duration(name);
    if (type == Parameter::kTime) time(name);
  }
}

const Parameter& Request::parameter(std::string_view name) const {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found != parameters_.end()) return *found;
  std::vector<std::string> known;
  for (const Parameter& each : parameters_) known.push_back(each.name);
  throw Error(Error::kInvalid, concat("unknown argument ", in_quotes(name), "; this takes ",
                                      known.empty() ? "none" : join(known, ", ")));
}

std::string Request::spelt(std::string_view name) const {
  return spelling_ == kOfCommand ? command_spelling(parameter(name)) : in_quotes(name);
}

Error Request::wrong(std::string_view name, std::string_view expected) const {
  const std::string given = shown_url(text_or_json((*this)[name]));
  return {Error::kInvalid, concat(spelt(name), " takes ", expected, ", not ", in_quotes(given))};
}

Value Request::operator[](std::string_view name) const {
  const Value value = arguments_[name];
  return value.is(Value::Type::kNil) ? Value() : value;
}

bool Request::flag(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return false;
  if (const auto number = value.number()) return *number != 0;
  const std::string word = text_or_json(value);
  if (word == "1" || strcasecmp(word.c_str(), "true") == 0) return true;
  if (word == "0" || strcasecmp(word.c_str(), "false") == 0) return false;
  throw wrong(name, "True or False");
}

std::optional<std::string> Request::text(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return std::nullopt;
  if (!is_word(value)) throw wrong(name, "text");
  return text_or_json(value);
}

std::vector<std::string> Request::texts(std::string_view name) const {
  const Value value = (*this)[name];
  bool right = !value || is_word(value) || value.is(Value::Type::kArray);
  for (const Value item : value.items()) right = right && is_word(item);
  if (!right) throw wrong(name, "text, or a list of texts");
  if (!value.is_text() || parameter(name).type != Parameter::kNames) return value.texts();
  const std::string terminated = concat(value.text(), ",");  // So that an empty last name shows.
  const std::vector<std::string_view> names = split(terminated, ',');
  return {names.begin(), names.end()};
}

std::vector<std::pair<std::string, std::string>> Request::pairs(std::string_view name) const {
  Value value = (*this)[name];
  const std::string parsed = value.text().starts_with('{') ? from_json(value.text()) : "";
  if (!parsed.empty()) value = Value::trusted(parsed);
  std::vector<std::pair<std::string, std::string>> all;
  for (const auto& [key, glob] : value.entries()) {
    all.emplace_back(text_or_json(key), text_or_json(glob));
  }
  if (value.is(Value::Type::kMap)) return all;
  for (const std::string& pair : texts(name)) {
    const size_t equals = pair.find('=');
    all.emplace_back(pair.substr(0, equals),
                     equals == std::string::npos ? "*" : pair.substr(equals + 1));
    if (all.back().first.empty()) throw wrong(name, "KEY=GLOB, such as ticket=CHG-*");
  }
  return all;
}

std::optional<int64_t> Request::count(std::string_view name) const {
  if (!(*this)[name]) return std::nullopt;
  const std::string digits = text_or_json((*this)[name]);
  int64_t number = -1;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  if (number >= 0 && end == digits.data() + digits.size()) return number;
  throw wrong(name, "a whole number such as 50");
}

std::optional<Duration> Request::duration(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return std::nullopt;
  if (parameter(name).type == Parameter::kRetention && value.text() == "forever") return kForever;
  if (parameter(name).placeholder.empty() && value.boolean()) {
    return *value.boolean() ? std::optional(INT64_MAX) : std::nullopt;
  }
  if (const auto span = parse_duration(text_or_json(value))) return span;
  throw wrong(name, "a duration such as 90s, 5m, 2h or 30d");
}

std::optional<Time> Request::time(std::string_view name) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  if (const auto exact = parse_time(*given)) return std::max<Time>(*exact, 0);
  // A bare number is refused: whoever writes 2026 does not mean that many seconds ago.
  const bool has_unit = given->find_first_not_of("0123456789.") != std::string::npos;
  if (const auto age = parse_duration(*given); age && has_unit)
    return std::max<Time>(now_ - *age, 0);
  throw Error(Error::kInvalid,
              concat(spelt(name), ": ", in_quotes(*given),
                     " is not a time; give an age such as 2h, a date such as 2026-12-25 or "
                     "2026-12-25T08:45:00Z, or Salt's form, '2026, Dec 25 08:45:01.661122'"));
}

}  // namespace jobcache
