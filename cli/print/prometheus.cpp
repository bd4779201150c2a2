#include "print/prometheus.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace jobcache::cli {
namespace {

std::string backslashed(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

}  // namespace

void Gauges::add(std::string_view name, std::string_view help, int64_t value,
                 std::string_view label, std::string_view label_value) {
  if (std::exchange(last_name_, name) != name) {
    output_.verbatim(
        concat("# HELP jobcache_", name, " ", help, "\n# TYPE jobcache_", name, " gauge\n"));
  }
  // Distinct texts stay distinct: one repeated series makes the collector drop the file.
  const std::string escaped = backslashed(printable(backslashed(label_value, "\\")), "\\\"");
  const std::string labels = label.empty() ? "" : concat("{", label, "=\"", escaped, "\"}");
  output_.verbatim(concat("jobcache_", name, labels, " ", value, "\n"));
}

void Gauges::add_time_of_writing(std::string_view command) {
  add(concat(command, "_timestamp_seconds"), "When these figures were taken.",
      system_time() / kSecond);
}

}  // namespace jobcache::cli
