#include "request/request.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "config/setting.hpp"

namespace jobcache {
namespace {

using Type = Value::Type;

Error wrong(std::string_view name, Value value, std::string_view expected) {
  return Setting{in_quotes(name), value}.wrong(expected);
}

bool is_word(Value value) { return value.is_text() || value.is(Type::kInt); }

}  // namespace

Request::Request(Value arguments) : arguments_(arguments) {
  if (arguments && !arguments.is(Type::kMap) && !arguments.is(Type::kNil)) {
    throw Error(Error::kInvalid, "the request must be a map of arguments");
  }
}

void Request::allow_only(std::initializer_list<std::string_view> names) const {
  for (const auto& entry : arguments_.entries()) {
    const std::string name = text_or_json(entry.first);
    if (std::ranges::find(names, name) != names.end()) continue;
    const std::vector<std::string> known(names.begin(), names.end());
    throw Error(Error::kInvalid, concat("unknown argument ", in_quotes(name), "; this takes ",
                                        known.empty() ? "none" : join(known, ", ")));
  }
}

Value Request::operator[](std::string_view name) const {
  const Value value = arguments_[name];
  return value.is(Type::kNil) ? Value() : value;
}

std::string Request::required_text(std::string_view name) const {
  if (auto given = text(name)) return std::move(*given);
  throw Error(Error::kInvalid, concat("the argument ", in_quotes(name), " is missing"));
}

std::optional<std::string> Request::text(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return std::nullopt;
  if (!is_word(value)) throw wrong(name, value, "text");
  return text_or_json(value);
}

std::vector<std::string> Request::texts(std::string_view name) const {
  const Value value = (*this)[name];
  bool right = !value || is_word(value) || value.is(Type::kArray);
  for (const Value item : value.items()) right = right && is_word(item);
  if (!right) throw wrong(name, value, "text, or a list of texts");
  return value.texts();
}

std::optional<int64_t> Request::count(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return std::nullopt;
  if (value.integer_or(-1) < 0) throw wrong(name, value, "a whole number, 0 or more");
  return value.integer();
}

std::optional<Duration> Request::duration(std::string_view name) const {
  const Value value = (*this)[name];
  if (!value) return std::nullopt;
  if (const auto span = parse_duration(text_or_json(value))) return span;
  throw wrong(name, value, "seconds, or a duration such as 5m");
}

bool Request::flag(std::string_view name) const {
  const Value value = (*this)[name];
  return value && Setting{in_quotes(name), value}.flag();
}

}  // namespace jobcache
