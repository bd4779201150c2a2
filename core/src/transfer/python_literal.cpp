#include "transfer/python_literal.hpp"

#include <algorithm>
#include <jobcache/error.hpp>
#include <utility>

#include "base/json.hpp"
#include "base/packer.hpp"

namespace jobcache {
namespace {

constexpr std::pair<std::string_view, std::string_view> kOutsideStrings[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {",)", "]"}, {")", "]"}};
constexpr std::pair<std::string_view, std::string_view> kInsideStrings[] = {
    {R"(\\)", R"(\\)"}, {R"(\')", "'"}, {R"(\x)", R"(\u00)"}, {"\"", R"(\")"}};

// Respells what differs, and leaves it to the JSON parser to refuse the rest.
std::string python_as_json(std::string_view text) {
  std::string json;
  char quote = 0;
  const auto respell = [&](const auto& table) {
    const auto* found = std::ranges::find_if(
        table, [&](const auto& spelling) { return text.starts_with(spelling.first); });
    const bool differs = found != std::end(table);
    json += differs ? found->second : text.substr(0, 1);
    text.remove_prefix(differs ? found->first.size() : 1);
  };
  while (!text.empty()) {
    if (quote != 0 ? text[0] == quote : text[0] == '\'' || text[0] == '"') {
      quote = quote != 0 ? '\0' : text[0];
      json += '"';
      text.remove_prefix(1);
    } else if (quote != 0) {
      respell(kInsideStrings);
    } else {
      respell(kOutsideStrings);
    }
  }
  return json;
}

}  // namespace

std::string from_python(std::string_view text, int64_t max_depth) {
  const bool is_literal = text.starts_with('{') || text.starts_with('[') || text == "True" ||
                          text == "False" || text == "None";
  try {
    if (is_literal) return from_json(python_as_json(text), JsonStyle::kPlain, max_depth);
  } catch (const Error&) {  // It only looks like one.
  }
  return Packer().text(text).take();
}

}  // namespace jobcache
