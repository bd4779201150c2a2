#include <charconv>

#include "base/text.hpp"
#include "base/units.hpp"
#include "command.hpp"

namespace jobcache::cli {

bool Arguments::has(std::string_view name) const { return values_.contains(name); }

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end() || found->second.empty()) return std::nullopt;
  return found->second.back();
}

std::vector<std::string> Arguments::texts(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::vector<std::string>() : found->second;
}

std::optional<int64_t> Arguments::count(std::string_view name) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  int64_t number = 0;
  const char* last = given->data() + given->size();
  const auto [end, error] = std::from_chars(given->data(), last, number);
  if (error != std::errc() || end != last || number < 0) {
    throw Error(Error::kInvalid,
                concat(name, " takes a whole number such as 50, not ", in_quotes(*given)));
  }
  return number;
}

std::optional<Duration> Arguments::duration(std::string_view name) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  const auto parsed = parse_duration(*given);
  if (!parsed) {
    throw Error(Error::kInvalid, concat(name, " takes a duration such as 90s, 5m, 2h or 30d, not ",
                                        in_quotes(*given)));
  }
  return parsed;
}

}  // namespace jobcache::cli
