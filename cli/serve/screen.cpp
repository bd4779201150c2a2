#include "serve/screen.hpp"

#include <algorithm>
#include <map>

#include "base/packer.hpp"
#include "base/text.hpp"

namespace jobcache::cli {

std::string_view value_in(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Fields::value_type::first);
  return found == fields.end() ? std::string_view() : found->second;
}

std::string url_encoded(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    if (is_letter || std::string_view("0123456789-_.~").find(each) != std::string_view::npos) {
      encoded += each;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

std::string arguments_from(const Fields& query, const std::vector<Parameter>& parameters) {
  std::map<std::string, std::vector<std::string>> values;
  for (const auto& [name, value] : query) values[name].push_back(value);
  MapPacker arguments;
  for (const auto& [name, given] : values) {
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    const bool known = parameter != parameters.end();
    if (known && parameter->type == Parameter::kNames) {
      arguments[name].text(join(given, ","));
    } else if (given.size() > 1) {
      arguments[name].texts(given);
    } else if (known && parameter->placeholder.empty() &&
               (given[0].empty() || given[0] == "true")) {
      arguments[name].boolean(true);
    } else {
      arguments[name].text(given[0]);
    }
  }
  return arguments.take();
}

}  // namespace jobcache::cli
